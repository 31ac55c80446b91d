#include "core/policy/scheduler.hpp"

#include <csignal>

#include "common/base/text.hpp"
#include "core/policy/retries.hpp"

namespace bulkhead::policy {
namespace {

// Holders that fan out ask from many threads, in no order, and the fan-out with the longest tasks should not start
// last. So the leases of a holder take its own place in the queue until the first of them has ended, which shows the
// others to be no longer than those that still run.
void give_up_parents_place(Job& parent) {
  parent.relations.edit().has_seen_a_lease_end = true;
  for (const Wait* wait : parent.relations->waits) {
    for (Job* lease : wait->pending) {
      if (lease->is_lease() && lease->phase == Phase::ready) lease->pool->set_arrival(*lease, lease->since);
    }
  }
}

Duration time_waited(const Job& job, Instant now) { return now - (job.is_lease() ? job.since : job.arrived); }

void enqueue(Job& job, Instant since) {
  job.pool->enter(job, job.relations->after.empty() ? Phase::ready : Phase::blocked, since);
}

}  // namespace

std::optional<Refusal> Scheduler::submit(Job& job, const Entry& entry, Instant now) {
  Pool& pool = pools_.at(job.record.pool);
  if (entry.owner != nullptr && entry.owner->batch) {
    link(job, entry);
    pool.enter(job, Phase::backlog, now);
    return std::nullopt;
  }
  if (auto refusal = entry.owner != nullptr ? WaitGraph::check_depth(*entry.owner) : std::nullopt) return refusal;

  const Applicant applicant{.user = job.record.user,
                            .parent = entry.owner != nullptr ? entry.owner->parent : nullptr,
                            .is_blocked = !entry.after.empty(),
                            .is_latency_sensitive = job.executor != Executor::process,
                            .claim = job.record.terms->claim};
  const auto rejection = entry.was_accepted ? std::nullopt : judge_request(pool, applicant, now);
  if (!rejection) {
    const Place place = find_place(pool, applicant, now);
    link(job, entry);
    job.is_bounded = place.is_bounded;
    job.is_latency_sensitive = place.is_latency_sensitive;
    job.is_newest_first = place.is_newest_first;
    if (job.is_lease() && !place.is_bounded && !applicant.parent->relations->has_seen_a_lease_end) {
      job.arrived = applicant.parent->since;
    }
    enqueue(job, now);
    return std::nullopt;
  }

  Rejected rejected = reject(pool, *rejection, job.record.user, now);
  const bool could_start = job.record.terms->after.empty() && (pools_.can_store() || !job.is_detached);
  if (!could_start || job.is_lease()) return rejected;
  rejected.is_fallback_full = is_fallback_full(pool, *rejection);
  if (!falls_back(pools_, pool, *rejection)) return rejected;
  link(job, entry);
  pool.enter(job, Phase::blocked, now);
  fall_back(job, Ending::decided(Outcome::rejected, describe(rejected)), now);
  return std::nullopt;
}

std::optional<Refusal> Scheduler::make_batch(Wait& wait, const std::string& pool, const BatchTerms& terms,
                                             bool was_accepted, Instant now) {
  Pool& home = pools_.at(pool);
  if (auto refusal = WaitGraph::check_depth(wait)) return refusal;
  const Applicant applicant{.user = terms.user,
                            .parent = wait.parent,
                            .is_patient = !terms.is_whole,
                            .is_latency_sensitive = terms.is_whole,
                            .claim = terms.claim};
  const auto rejection = was_accepted ? std::nullopt : judge_request(home, applicant, now);
  if (rejection && (rejection == Rejection::draining || !falls_back(pools_, home, *rejection))) {
    Rejected rejected = reject(home, *rejection, terms.user, now);
    rejected.is_fallback_full = rejection != Rejection::draining && is_fallback_full(home, *rejection);
    return rejected;
  }
  wait.batch = Batch{.terms = terms, .pool = &home};
  if (terms.is_whole && rejection) wait.batch->turned_away = rejection;
  if (terms.is_whole && !rejection) wait.batch->place = find_place(home, applicant, now);
  home.open_batch(wait);
  return std::nullopt;
}

std::optional<Rejection> Scheduler::judge_request(Pool& pool, const Applicant& applicant, Instant now) {
  // Earlier requests may have yet to take their slots, and must not count as queued.
  while (pool.bounded() >= pool.queue() && agenda_.has_steps(pool) && dispatch(pool, now)) Agenda::count_step(pool);
  const auto rejection = judge(pools_, pool, applicant);
  if (applicant.is_latency_sensitive && rejection == Rejection::queue_full) pool.note_latency_sensitive(false, now);
  return rejection;
}

// What a pool's own jobs wait for is part of work under way, so it is neither bounded nor latency-sensitive.
Place Scheduler::find_place(Pool& pool, const Applicant& applicant, Instant now) {
  Place place{.arrived = now, .sequence = ++last_sequence_, .is_bounded = !is_from_within(applicant.parent, pool)};
  place.is_latency_sensitive = applicant.is_latency_sensitive && place.is_bounded && !pool.spec().waits_are_unbounded;
  place.is_newest_first = place.is_latency_sensitive && pool.note_latency_sensitive(true, now);
  return place;
}

void Scheduler::restore(Job& job, const std::vector<Job*>& after, std::optional<Instant> started, Instant now) {
  link(job, {.after = after});
  job.is_bounded = job.record.links->batch == 0;
  if (started) {
    job.pool->enter(job, job.progress->in_fallback ? Phase::fallback : Phase::running, *started);
    if (job.claim().jobserver && job.phase == Phase::running) {
      job.relations.edit().token_state = TokenState::uncounted;
      job.pool->set_tokens(job, job.pool->concurrency() - 1);
    }
    return limit_run(job);
  }
  // How long a job that came after others, or after a failure, has been ready is not known.
  const bool was_always_ready = job.progress->attempts == 0 && job.record.terms->after.empty();
  enqueue(job, was_always_ready ? job.arrived : now);
}

std::optional<Refusal> Scheduler::adopt(Wait& wait, Job& job) {
  if (auto refusal = waits_.adopt(wait, job)) return refusal;
  // A retry may have got its slot before its client was back, when its parent was not known.
  if (job.phase == Phase::running && job.progress->holding.inherited.empty()) job.pool->share_parents_items(job);
  if (job.relations->token_state == TokenState::uncounted)
    effects_.emplace_back(TellJobserver{&wait, TokenOrder::count});
  if (!wait.deadline) return std::nullopt;
  if (job.phase == Phase::running) limit_run(job);
  if (!job.is_started()) job.pool->set_alarm(job, std::min(job.alarm, wait.deadline->at));
  job.pool->touch();
  return std::nullopt;
}

void Scheduler::link(Job& job, const Entry& entry) {
  job.pool = &pools_.at(job.record.pool);
  job.sequence = ++last_sequence_;
  for (Job* earlier : entry.after) WaitGraph::order_after(job, *earlier);
  if (entry.owner != nullptr) waits_.own(*entry.owner, job);
}

Rejected Scheduler::reject(Pool& pool, Rejection rejection, Uid user, Instant now) {
  Rejected rejected = facts_of(pool, rejection, user, now);
  effects_.emplace_back(rejected);
  pool.touch();
  return rejected;
}

void Scheduler::start(Job& job, Instant now) {
  Pool& pool = *job.pool;
  pool.pass_turn(job.record.user);
  pool.leave(job);
  job.is_probe = pool.breaker.probes_wanted() > 0;
  if (job.is_probe) {
    const PoolSpec& spec = pool.spec();
    const Duration longest_run = spec.timeout ? *spec.timeout + spec.kill_grace : 0s;
    pool.breaker.probe_started(now + longest_run + spec.breaker->open_for);
  }
  Progress& progress = job.progress.edit();
  progress.root = !job.is_needed();
  progress.holding = pool.assign(job);
  if (progress.holding.slots < job.claim().slots) {
    progress.note_cut(text("it got {} of the {} slots that it claimed, since the pool has shrunk",
                           progress.holding.slots, job.claim().slots));
  }
  if (progress.attempts == 0) progress.waited = time_waited(job, now);
  ++progress.attempts;
  pool.enter(job, Phase::running, now);
  limit_run(job);
  effects_.emplace_back(Start{&job});
}

void Scheduler::ended(Job& job, Ending ending, Instant now) {
  INVARIANT(job.is_started());
  end_waits_of(job, now);
  if (job.phase == Phase::fallback) return finish(job, *job.progress->previous, std::move(ending), now);

  // Its caller has stopped reading, as in `bulkhead run ... | head`.
  if (!job.record.terms->replayable && ending.status == exit_status::kSignalBase + SIGPIPE) job.is_unwanted = true;
  Job* parent = job.is_lease() && job.owner != nullptr ? job.owner->parent : nullptr;
  if (parent != nullptr && !parent->relations->has_seen_a_lease_end) give_up_parents_place(*parent);
  note_pace(job, ending, now);
  if (ending.outcome == Outcome::succeeded) job.pool->successes.add(now - job.since);
  const bool has_been_counted = job.is_overdue && job.is_lease();
  if (!has_been_counted) tell_breaker(job, ending, now);
  if (job.is_overdue) ending = *job.progress->previous;
  if (ending.outcome == Outcome::timed_out && now >= due_at(job)) {
    ending.reason = Ending::missed_deadline(job.owner->deadline->length, true).reason;
  }
  if (!decide_retry(job, ending, now)) return conclude(job, std::move(ending), now);

  job.progress.edit().previous = std::move(ending);
  job.pool->move(job, Phase::backoff, now);
  job.pool->set_alarm(job, std::min(now + backoff_after(job.progress->attempts, random_), due_at(job)));
  effects_.emplace_back(BackOff{&job});
}

void Scheduler::conclude(Job& job, Ending ending, Instant now) {
  if (decide_fallback(job, ending)) return fall_back(job, std::move(ending), now);
  finish(job, std::move(ending), std::nullopt, now);
}

void Scheduler::fall_back(Job& job, Ending ending, Instant now) {
  Progress& progress = job.progress.edit();
  if (progress.attempts == 0) progress.waited = now - job.arrived;
  progress.previous = std::move(ending);
  progress.in_fallback = true;
  job.pool->move(job, Phase::fallback, now);
  effects_.emplace_back(Start{&job});
}

void Scheduler::unstart(Job& job) {
  INVARIANT((job.phase == Phase::running || job.phase == Phase::ahead) && !job.is_unwanted);
  end_waits_of(job, job.since);
  --job.progress.edit().attempts;
  job.pool->move(job, job.phase == Phase::ahead ? Phase::backlog : Phase::ready, job.arrived);
}

void Scheduler::drop(Job& job, std::optional<Ending> ending, Instant now) {
  INVARIANT(job.is_under_way());
  end_waits_of(job, now);
  if (job.phase != Phase::fallback) --job.progress.edit().attempts;
  if (!ending) ending = job.progress->previous.value_or(Ending::decided(Outcome::cancelled, "cancelled"));
  finish(job, std::move(*ending), std::nullopt, now);
}

void Scheduler::cancel(Job& job, const Ending& ending, Instant now) {
  if (job.is_finished()) return;
  job.is_unwanted = true;
  if (!job.is_under_way()) return finish(job, ending, std::nullopt, now);
  effects_.emplace_back(Stop{&job, ending});
}

void Scheduler::finish(Job& job, Ending ending, std::optional<Ending> fallback, Instant now) {
  Pool& pool = *job.pool;
  if (job.progress->launches() == 0) job.progress.edit().waited = time_waited(job, now);
  pool.leave(job);
  job.phase = Phase::finished;
  if (job.relations.was_edited()) job.relations.edit().outcome = ending.outcome;
  const bool has_watchers = !job.relations->watchers.empty();
  const bool has_dependents = !job.relations->dependents.empty();
  effects_.emplace_back(
      Finished{&job, job.owner, std::move(ending), std::move(fallback), has_watchers, has_dependents});

  while (!job.relations->after.empty()) WaitGraph::unorder(job, **job.relations->after.begin());
  pool.chores.changed_needs.erase(&job);
  pool.chores.to_stop.erase(&job);
  leave_owner(job);
  if (has_watchers || has_dependents) {
    pool.chores.to_release.push_back(&job);
  } else {
    job.pool = nullptr;
  }
}

void Scheduler::leave_owner(Job& job) {
  if (Batch* batch = batch_of(job)) {
    ++batch->done;
    batch->pool->chores.batches_with_room.insert(job.owner);
    batch->pool->touch();
  }
  if (job.owner != nullptr) waits_.remove(*job.owner, job);
}

void Scheduler::call_off(Wait& wait, const Ending& ending, Instant now) {
  for (Job* job : std::vector(wait.pending.begin(), wait.pending.end())) {
    if (job->owner != &wait) continue;
    if (!job->is_started()) {
      cancel(*job, ending, now);
      continue;
    }
    job->is_unwanted = true;
    job->pool->chores.to_stop.try_emplace(job, ending);
    job->pool->touch();
  }
}

void Scheduler::abandon(Wait& wait, const Ending& ending, Instant now) {
  call_off(wait, ending, now);
  while (!wait.pending.empty()) waits_.remove(wait, **wait.pending.begin());
  waits_.seal(wait);
}

void Scheduler::end_waits_of(Job& parent, Instant now) {
  if (parent.relations->waits.empty()) return;
  waits_.stop_lending(parent);
  const Ending ending = Ending::orphaned(parent.id());
  while (!parent.relations->waits.empty()) {
    Wait& wait = **parent.relations->waits.begin();
    // Only its holder ends a lease, and what a holder has begun does not end with the lease.
    if (parent.is_lease() || (wait.pending.size() == 1 && (*wait.pending.begin())->is_lease())) {
      WaitGraph::unnest(wait);
      continue;
    }
    wait.is_sealed = true;
    abandon(wait, ending, now);
    waits_.end_if_done(wait);
  }
}

void Scheduler::set_congested(bool is_congested) {
  if (is_congested_ && !is_congested) pools_.touch_all();
  is_congested_ = is_congested;
}

}  // namespace bulkhead::policy
