// What a pool does with its turn.
#include "common/base/units.hpp"
#include "core/policy/claim_deadlocks.hpp"
#include "core/policy/retries.hpp"
#include "core/policy/scheduler.hpp"
#include "core/policy/tokens.hpp"

namespace bulkhead::policy {
namespace {

bool pass_need_on(Pool& pool) {
  JobSet& changed = pool.chores.changed_needs;
  if (changed.empty()) return false;
  WaitGraph::pass_need_on(*changed.extract(std::prev(changed.end())).value());
  return true;
}

bool stop_next(Pool& pool, Effects& effects) {
  if (pool.chores.to_stop.empty()) return false;
  auto next = pool.chores.to_stop.extract(pool.chores.to_stop.begin());
  effects.emplace_back(Stop{next.key(), std::move(next.mapped())});
  return true;
}

bool unpark(const Pools& pools, Pool& pool) {
  if (!pools.can_store() || pool.parked().empty()) return false;
  Job& job = *pool.parked().front();
  pool.move(job, Phase::ready, job.since);
  return true;
}

// Such a job starts only when the build has ended, and no sooner if the build is kept from its tokens.
bool must_outwait(const Job* job, const Job& build) {
  return job != nullptr && !build.has_lent && job->pool->slots_for(job->claim()) == job->pool->concurrency();
}

std::string why_retry_expired(const Job& job, Duration waited, Instant now) {
  if (now >= due_at(job)) return kDeadlineHasPassed;
  return job.phase == Phase::backoff ? kCircuitIsOpen : "it got no slot within " + format_duration(waited);
}

}  // namespace

void Scheduler::settle(Instant now) {
  pools_.advance(now);
  agenda_.ring(now);
  do {
    serve_pools(now);
  } while (break_claim_deadlock(now));
}

bool Scheduler::break_claim_deadlock(Instant now) {
  const std::optional<WaitRefused> refused = find_claim_deadlock(pools_);
  if (!refused) return false;
  effects_.emplace_back(*refused);
  abandon(*refused->wait, Ending::cancelled("it could never have started, so its request was refused"), now);
  return true;
}

void Scheduler::serve_pools(Instant now) {
  while (Pool* pool = agenda_.open_next()) {
    const bool is_done = work(*pool, now);
    if (pool->breaker.circuit() != pool->announced_circuit) {
      pool->announced_circuit = pool->breaker.circuit();
      effects_.emplace_back(CircuitChanged{pool, pool->announced_circuit});
    }
    effects_.emplace_back(PoolChanged{pool});
    if (is_done) {
      wrap_up(*pool, now);
    } else {
      agenda_.postpone(*pool);
    }
  }
}

// Whether it got to the end.
bool Scheduler::work(Pool& pool, Instant now) {
  pool.breaker.advance(now);
  for (; agenda_.has_steps(pool); Agenda::count_step(pool)) {
    if (!step(pool, now)) return true;
  }
  return false;
}

// A free slot is handed out last, when all that may want it has come forward.
bool Scheduler::step(Pool& pool, Instant now) {
  return stop_next(pool, effects_) || ring_alarm(pool, now) || release_next(pool, now) || pass_need_on(pool) ||
         unpark(pools_, pool) || refill(pool, now) || dispatch(pool, now) || recall(pool) || hand_ahead(pool) ||
         recall_token(pool, effects_);
}

bool Scheduler::ring_alarm(Pool& pool, Instant now) {
  const auto [due, job] = pool.next_alarm();
  if (due > now || must_wait_for_store(*job)) return false;
  if (job->phase == Phase::running) {
    become_overdue(*job, now);
  } else if (job->phase == Phase::backoff && pool.breaker.circuit() != Circuit::open && now < due_at(*job)) {
    pool.leave(*job);
    job->arrived = now;
    pool.enter(*job, Phase::ready, now);
  } else if (!pool.extend_wait(*job, now)) {
    expire(*job, due - job->since, now);
  }
  return true;
}

void Scheduler::expire(Job& job, Duration waited, Instant now) {
  if (job.is_latency_sensitive) job.pool->overload.note_loss(now);
  // Holders that hang are not ended, so these are the only further results that their pool will have.
  if (job.pool->is_hung()) job.pool->breaker.record(Breaker::Verdict::hang, now, now);
  // A retry that cannot start leaves the job with the outcome that it had, unless the deadline is why.
  const std::optional<Ending>& previous = job.progress->previous;
  if (previous) forgo_retries(job, why_retry_expired(job, waited, now));
  if (now < due_at(job)) return conclude(job, previous.value_or(Ending::expired(waited)), now);
  Ending ending = Ending::missed_deadline(job.owner->deadline->length, previous.has_value());
  if (previous) ending.reason += "; its last attempt " + describe(*previous);
  conclude(job, std::move(ending), now);
}

bool Scheduler::release_next(Pool& pool, Instant now) {
  std::deque<Job*>& finished = pool.chores.to_release;
  if (finished.empty()) return false;
  Job& job = *finished.front();
  const Relations& relations = *job.relations;
  if (!relations.watchers.empty()) {
    Wait& wait = **relations.watchers.begin();
    effects_.emplace_back(Watched{&wait, &job});
    waits_.remove(wait, job);
  } else if (relations.dependents.empty()) {
    finished.pop_front();
    job.pool = nullptr;
    effects_.emplace_back(WaitersReleased{&job});
  } else if (Job& dependent = **relations.dependents.begin();
             dependent.record.terms->starts_after(job.id(), relations.outcome == Outcome::succeeded)) {
    WaitGraph::unorder(dependent, job);
    if (dependent.relations->after.empty()) dependent.pool->move(dependent, Phase::ready, now);
  } else {
    if (must_wait_for_store(dependent)) return false;
    cancel(dependent, Ending::skipped(job.id(), relations.outcome), now);
  }
  return true;
}

// Admits the next item of a batch that has room for one.
bool Scheduler::refill(Pool& pool, Instant now) {
  WaitSet& with_room = pool.chores.batches_with_room;
  if (with_room.empty()) return false;
  Wait& wait = **with_room.begin();
  Batch& batch = *wait.batch;
  const Applicant applicant{.parent = wait.parent, .is_item = true, .is_patient = !batch.terms.is_whole};
  const auto rejection = batch.turned_away ? batch.turned_away : judge(pools_, pool, applicant);
  const bool is_answered = rejection && falls_back(pools_, pool, *rejection);
  // An item waits for its own batch's probe or fallbacks, where a single job would be turned away.
  const bool is_probing = pool.breaker.circuit() == Circuit::half_open;
  const bool waits_for_siblings = rejection && !batch.admitted.empty() && (is_probing || !is_answered);
  const bool has_room = batch.admitted.size() < pool.share_of(batch.terms) && !waits_for_siblings;
  // Those that are ahead go first, once they are back.
  if (!batch.ahead.empty() || (batch.awaited.empty() && (batch.backlog.empty() || !has_room))) {
    if (batch.quick_successes > 0) pool.chores.quick_batches.insert(&wait);
    with_room.erase(with_room.begin());
    return true;
  }

  Job& item = **(batch.awaited.empty() ? batch.backlog : batch.awaited).begin();
  // Without a deadline, a batch that has begun may be long, and each further item joins the back of the queue.
  const bool keeps_place = batch.place && (!batch.begun || wait.deadline);
  const Place place = keeps_place ? *batch.place : Place{now, ++last_sequence_};
  item.arrived = place.arrived;
  item.sequence = place.sequence;
  item.is_latency_sensitive = place.is_latency_sensitive;
  item.is_newest_first = place.is_newest_first;
  if (!rejection) {
    pool.move(item, Phase::ready, batch.begun ? now : place.arrived);
    return true;
  }
  Rejected rejected = reject(pool, *rejection, item.record.user, now);
  rejected.is_fallback_full = is_fallback_full(pool, *rejection);
  Ending ending = Ending::decided(Outcome::rejected, describe(rejected));
  if (is_answered) {
    fall_back(item, std::move(ending), now);
  } else {
    finish(item, std::move(ending), std::nullopt, now);
  }
  return true;
}

bool Scheduler::dispatch(Pool& pool, Instant now) {
  // The keeper does not know of lending, and could pass on a slot that has been lent.
  if (!pool.has_free_slot() || (pool.ahead() > 0 && pool.waiting() > 0)) return false;
  if (pool.has_jobs_to_resume()) {
    if (!pool.can_resume_next()) return false;
    waits_.release_held(pool.resume_next());
    return true;
  }
  const auto [job, waiting, has_spare_slot] = next_to_start(pool);
  // A user who has won the turn keeps it once part of the claim lies idle.
  const auto shortage = waiting != nullptr ? shortage_of(*waiting, free_in(pool)) : std::nullopt;
  if (shortage && shortage->available > 0 && pool.ready().users() > 1) pool.save_for(waiting->record.user);

  Job* build = next_build(pool);
  if (build != nullptr && !has_spare_slot && !must_outwait(waiting, *build)) build = nullptr;
  if (build != nullptr && (job == nullptr || pool.share_of(build->record.user) < pool.share_of(job->record.user))) {
    give_token(*build, effects_);
    return true;
  }
  if (job == nullptr || pool.next_alarm().due <= now) return false;  // That alarm may be this job's expiry.
  if (waiting == nullptr) pool.stop_saving_for(job->record.user);
  return take_up(*job, now);
}

// The job's turn has come.
bool Scheduler::take_up(Job& job, Instant now) {
  if (const Result<> fits = check_still_fits(job); !fits) {
    if (must_wait_for_store(job)) return false;
    const Ending misfit = Ending::decided(Outcome::not_started, "since a reload, " + fits.error().message);
    if (job.progress->previous) forgo_retries(job, misfit.reason);
    conclude(job, job.progress->previous.value_or(misfit), now);
  } else if (job.is_stopped) {
    job.pool->move(job, Phase::suspended, job.since);
  } else if (job.is_detached && !pools_.can_store()) {
    job.pool->move(job, Phase::parked, job.since);
  } else {
    start(job, now);
  }
  return true;
}

Choice Scheduler::next_to_start(const Pool& pool) const {
  const auto hold = pools_.hold_on(pool);
  if (!hold) return choose(pool, pool.takes_roots());
  // A probe that waits for other jobs could not end unless they start.
  const bool probe_may_wait = std::holds_alternative<AwaitsProbes>(*hold) && pool.waiting() > 0;
  return probe_may_wait ? choose(pool, false) : Choice();
}

void Scheduler::wrap_up(Pool& pool, Instant now) {
  agenda_.close(pool);
  if (pool.is_retiring && pool.empty()) {
    effects_.emplace_back(Emptied{&pool, true});
    return pools_.remove(pool);
  }
  if (pool.state() == PoolState::draining && pool.empty() && !pool.has_announced_empty) {
    pool.has_announced_empty = true;
    effects_.emplace_back(Emptied{&pool, false});
  }
  const Instant alarm = pool.next_alarm().due;
  const bool waits_for_store = alarm <= now;
  agenda_.wake_at(pool, std::min(waits_for_store ? kNever : alarm, pool.breaker.deadline()));
}

}  // namespace bulkhead::policy
