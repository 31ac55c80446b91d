// A job's way from admission through its attempts to its outcome.
#include <algorithm>
#include <csignal>

#include "base/invariant.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "policy/scheduler.hpp"

namespace bulkhead::policy {
namespace {

constexpr Duration kFirstBackoff = 200ms;
constexpr Duration kLongestBackoff = 30s;
constexpr std::size_t kUsualEffects = 3;  // A job ends, its caller is released, and the next one starts.

std::string explain_rejection(const Pool& pool, Rejection rejection, Instant now) {
  switch (rejection) {
    case Rejection::queue_full:
      return pool.queue() == 0 ? "it has no slot free, and no queue"
                               : text("its queue is full with {}", count_of(pool.bounded, "job"));
    case Rejection::circuit_open:
      if (pool.breaker.circuit() == Circuit::half_open) return "its circuit is open, and is being probed";
      return text("its circuit is open for another {}", format_duration(pool.breaker.deadline() - now));
    case Rejection::draining: return pool.retiring ? "it is being removed" : "it is draining";
    case Rejection::degraded: return "it is degraded";
  }
  return "";
}

Batch* batch_of(const Job& job) { return job.owner != nullptr && job.owner->batch ? &*job.owner->batch : nullptr; }

}  // namespace

std::optional<Refusal> Scheduler::submit(const Ticket& ticket, Instant now) {
  Pool& pool = pools_.at(ticket.record.pool);
  Wait* owner = ticket.owner ? &joins_.at(*ticket.owner) : nullptr;
  if (owner != nullptr && owner->batch) {
    enter(create(ticket), Phase::backlog, now);
    return std::nullopt;
  }
  if (auto refusal = owner != nullptr ? check_depth(*owner) : std::nullopt) return refusal;

  const Job* parent = owner != nullptr ? owner->parent : nullptr;
  const auto rejection = ticket.accepted_before ? std::nullopt : judge(pool, parent, false, !ticket.after.empty());
  if (!rejection) {
    admit(create(ticket), now);
    return std::nullopt;
  }
  Refusal refusal = reject(pool, *rejection, now);
  const bool storable = storing_ || ticket.record.kind != JobKind::submit;
  if (!falls_back(pool, *rejection) || !ticket.record.terms.after.empty() || !storable) return refusal;
  Job& job = create(ticket);
  enter(job, Phase::blocked, now);
  fall_back(job, Ending::decided(Outcome::rejected, std::move(refusal.message)), now);
  return std::nullopt;
}

void Scheduler::restore(const Ticket& ticket, const Progress& progress, std::optional<Instant> since, Instant now) {
  Job& job = create(ticket);
  job.attempts = progress.attempts;
  job.root = progress.root;
  job.waited = progress.waited;
  if (progress.previous) job.previous = std::make_unique<Ending>(*progress.previous);
  if (since) return enter(job, progress.in_fallback ? Phase::fallback : Phase::running, *since);
  // How long a job that came after others, or after a failure, has been ready is not known.
  admit(job, job.attempts == 0 && ticket.record.terms.after.empty() ? job.arrived : now);
}

Job& Scheduler::create(const Ticket& ticket) {
  const JobRecord& record = ticket.record;
  const auto [entry, is_new] = jobs_.try_emplace(record.id);
  INVARIANT(is_new);
  Job& job = entry->second;
  job.id = record.id;
  job.pool = &pools_.at(record.pool);
  job.user = record.user;
  job.kind = record.kind;
  job.priority = record.terms.priority;
  job.retries = record.terms.retries;
  job.replayable = record.terms.replayable;
  job.queue_timeout = record.terms.queue_timeout;
  job.arrived = ticket.arrived;
  job.sequence = ++last_sequence_;
  job.pool->jobs += 1;
  for (const JobId id : ticket.after) {
    Job& earlier = jobs_.at(id);
    job.ties().after.push_back(&earlier);
    earlier.ties().dependents.push_back(&job);
  }
  if (ticket.owner) tie(joins_.at(*ticket.owner), job, true);
  job.bounded = job.kind != JobKind::batch && !job.needed();
  return job;
}

std::optional<Rejection> Scheduler::judge(const Pool& pool, const Job* parent, bool is_item, bool blocked) const {
  // Work that is under way needs this job, so turning it away would fail that work.
  const bool continues = parent != nullptr && (parent->pool == &pool || pool.waiting() > 0);
  const PoolState state = pool.state();
  if ((state == PoolState::draining || state == PoolState::retiring) && !continues && !is_item) {
    return Rejection::draining;
  }
  if (state == PoolState::degraded) return Rejection::degraded;

  const Circuit circuit = pool.breaker.circuit();
  const bool probed = pool.breaker.probes_wanted() <= pool.unstarted.size() + pool.tails.size();
  if (circuit == Circuit::open || (circuit == Circuit::half_open && probed && !continues))
    return Rejection::circuit_open;

  if (is_item || parent != nullptr || pool.bounded < pool.queue()) return std::nullopt;
  const bool starts_now = !blocked && !is_held(pool) && pool.ready.empty() && pool.resuming.empty() &&
                          std::max(pool.active, pool.roots) < pool.concurrency();
  return starts_now ? std::nullopt : std::optional(Rejection::queue_full);
}

bool Scheduler::can_fall_back(const Pool& pool) const {
  return pool.spec.fallback && pool.fallbacks < pool.spec.fallback->concurrency && launching_ && !pool.escapes;
}

bool Scheduler::falls_back(const Pool& pool, Rejection rejection) const {
  return can_fall_back(pool) && (rejection == Rejection::degraded || pool.spec.fallback->covers(Outcome::rejected));
}

Refusal Scheduler::reject(Pool& pool, Rejection rejection, Instant now) {
  if (rejection == Rejection::queue_full) pool.rejecting.note(now, std::max<Duration>(pool.spec.alert_after / 2, 2s));
  touch(pool);
  effects_.emplace_back(Rejected{pool.spec.name, rejection});
  return {.message = text("rejected by pool '{}': {}", pool.spec.name, explain_rejection(pool, rejection, now)),
          .rejection = rejection};
}

void Scheduler::admit(Job& job, Instant now) {
  enter(job, std::as_const(job).ties().after.empty() ? Phase::ready : Phase::blocked, now);
}

// `enter` and `leave` are the only places that keep a pool's sets and counts, apart from lending.
void Scheduler::enter(Job& job, Phase phase, Instant since) {
  Pool& pool = *job.pool;
  Batch* batch = batch_of(job);
  job.phase = phase;
  job.since = job.tail_since = since;
  touch(pool);
  if (batch != nullptr) (phase == Phase::backlog ? batch->backlog : batch->admitted).insert(&job);
  if (job.started()) {
    ++started_jobs_;
  } else {
    ++pool.queued;
    pool.bounded += job.bounded ? 1 : 0;
  }
  if (phase == Phase::ready || phase == Phase::parked) set_expiry(job);
  switch (phase) {
    case Phase::backlog: hungry_batches_.insert(job.owner->id); break;
    case Phase::ready:
      pool.ready.insert(job);
      if (batch != nullptr && batch->begun) {
        pool.tails.insert(&job);
      } else {
        pool.unstarted.insert(&job);
      }
      break;
    case Phase::parked: parked_.insert(&job); break;
    case Phase::running:
      pool.running.insert(&job);
      ++pool.active;
      pool.roots += job.root ? 1 : 0;
      if (batch != nullptr) begin(*batch, since);
      break;
    case Phase::fallback: ++pool.fallbacks; break;
    case Phase::blocked:
    case Phase::backoff: break;
  }
}

void Scheduler::leave(Job& job) {
  Pool& pool = *job.pool;
  Batch* batch = batch_of(job);
  touch(pool);
  set_alarm(job, kNever);
  if (batch != nullptr) (job.phase == Phase::backlog ? batch->backlog : batch->admitted).erase(&job);
  if (job.started()) {
    --started_jobs_;
  } else {
    --pool.queued;
    pool.bounded -= job.bounded ? 1 : 0;
  }
  switch (job.phase) {
    case Phase::ready:
      pool.ready.erase(job);
      INVARIANT(pool.unstarted.erase(&job) + pool.tails.erase(&job) == 1);
      break;
    case Phase::parked: parked_.erase(&job); break;
    case Phase::running:
      pool.running.erase(&job);
      pool.active -= std::exchange(job.lent, false) ? 0 : 1;
      pool.roots -= job.root ? 1 : 0;
      if (batch != nullptr) --batch->running;
      if (std::exchange(job.probe, false)) pool.breaker.probe_withdrawn();
      break;
    case Phase::fallback: --pool.fallbacks; break;
    case Phase::backlog:
    case Phase::blocked:
    case Phase::backoff: break;
  }
}

void Scheduler::move(Job& job, Phase phase, Instant since) {
  leave(job);
  enter(job, phase, since);
}

void Scheduler::set_alarm(Job& job, Instant when) {
  if (job.alarm != kNever) job_alarms_.erase({job.alarm, job.id});
  job.alarm = when;
  if (when != kNever) job_alarms_.emplace(when, job.id);
}

void Scheduler::set_expiry(Job& job) {
  const Duration limit =
      std::min(job.queue_timeout.value_or(Duration::max()), job.pool->spec.queue_timeout.value_or(Duration::max()));
  set_alarm(job, limit == Duration::max() ? kNever : job.since + limit);
}

void Scheduler::on_alarm(Job& job, Instant now) {
  if (job.phase == Phase::backoff && job.pool->breaker.circuit() != Circuit::open) {
    leave(job);
    job.arrived = now;
    enter(job, Phase::ready, now);
  } else if (job.previous) {
    conclude(job, *job.previous, now);  // A retry that cannot start leaves the job with the outcome that it had.
  } else {
    const std::string limit = format_duration(job.alarm - job.since);
    conclude(job, Ending::decided(Outcome::expired, text("expired: it got no slot within {}", limit)), now);
  }
}

void Scheduler::ended(JobId id, const Ending& ending, Instant now) {
  Job& job = jobs_.at(id);
  INVARIANT(job.started());
  dissolve_joins_of(job, now);
  if (job.phase == Phase::fallback) return finish(job, *job.previous, ending, now);

  // Its caller has stopped reading, as in `bulkhead run ... | head`.
  if (!job.replayable && ending.status == exit_status::kSignalBase + SIGPIPE) job.unwanted = true;
  tell_breaker(job, ending, now);
  const bool may_retry = job.attempts <= job.retries && job.replayable && !job.unwanted;
  if (is_failure(ending.outcome) && may_retry && job.pool->breaker.circuit() != Circuit::open) {
    back_off(job, ending, now);
  } else {
    conclude(job, ending, now);
  }
}

void Scheduler::tell_breaker(Job& job, const Ending& ending, Instant now) {
  const bool failed = is_failure(ending.outcome);
  if (failed ? job.unwanted : ending.outcome != Outcome::succeeded) return;
  if (std::exchange(job.probe, false)) {
    job.pool->breaker.probe_ended(failed, now);
  } else {
    job.pool->breaker.record(failed, job.since, now);
  }
}

// Between half and all of a delay that doubles, so that jobs that failed together do not return together.
void Scheduler::back_off(Job& job, const Ending& ending, Instant now) {
  const Duration longest = std::min(kFirstBackoff * (1U << std::min(job.attempts - 1, 16U)), kLongestBackoff);
  std::uniform_int_distribution<Duration::rep> jitter(longest.count() / 2, longest.count());
  job.previous = std::make_unique<Ending>(ending);
  move(job, Phase::backoff, now);
  set_alarm(job, now + Duration(jitter(random_)));
  effects_.emplace_back(BackOff{job.id, job.progress()});
}

void Scheduler::conclude(Job& job, Ending ending, Instant now) {
  const bool possible = !job.unwanted && (job.attempts == 0 || job.replayable) && can_fall_back(*job.pool);
  if (possible && job.pool->spec.fallback->covers(ending.outcome)) return fall_back(job, std::move(ending), now);
  finish(job, std::move(ending), std::nullopt, now);
}

void Scheduler::fall_back(Job& job, Ending ending, Instant now) {
  if (job.attempts == 0) job.waited = now - job.arrived;
  job.previous = std::make_unique<Ending>(std::move(ending));
  move(job, Phase::fallback, now);
  effects_.emplace_back(Start{job.id, job.progress()});
}

void Scheduler::unstart(JobId id, Instant now) {
  Job& job = jobs_.at(id);
  INVARIANT(job.started());
  if (job.phase == Phase::fallback || job.unwanted) return drop(id, std::nullopt, now);
  --job.attempts;
  move(job, Phase::ready, job.arrived);
}

void Scheduler::drop(JobId id, std::optional<Ending> ending, Instant now) {
  Job& job = jobs_.at(id);
  dissolve_joins_of(job, now);
  if (job.phase == Phase::running) --job.attempts;
  if (!ending) ending = job.previous ? *job.previous : Ending::decided(Outcome::cancelled, "cancelled");
  finish(job, std::move(*ending), std::nullopt, now);
}

void Scheduler::cancel(JobId id, const Ending& ending, Instant now) {
  Job& job = jobs_.at(id);
  job.unwanted = true;
  if (job.started()) {
    effects_.emplace_back(Stop{id, ending});
  } else {
    finish(job, ending, std::nullopt, now);
  }
}

void Scheduler::finish(Job& job, Ending ending, std::optional<Ending> fallback, Instant now) {
  if (job.attempts == 0 && job.phase != Phase::fallback) job.waited = now - job.arrived;
  const bool answered = (fallback ? *fallback : ending).outcome == Outcome::succeeded;
  leave(job);
  job.phase = Phase::backlog;  // It is in none of its pool's sets.
  release_dependents(job, ending, now);
  effects_.reserve(kUsualEffects);
  effects_.emplace_back(Finished{job.id, std::move(ending), std::move(fallback), job.attempts, job.waited});
  leave_joins(job, answered);
  job.pool->jobs -= 1;
  jobs_.erase(JobId(job.id));
}

void Scheduler::release_dependents(Job& job, const Ending& ending, Instant now) {
  if (!job.ties_if_any) return;
  for (Job* earlier : std::exchange(job.ties().after, {})) {
    std::erase(earlier->ties().dependents, &job);
    if (job.needed()) change_need(*earlier, -1);
  }
  for (Job* dependent : std::exchange(job.ties().dependents, {})) {
    std::erase(dependent->ties().after, &job);
    if (dependent->needed()) change_need(job, -1);
    if (ending.outcome != Outcome::succeeded) {
      dependent->unwanted = true;
      doomed_.emplace_back(dependent->id, Ending::skipped(job.id, ending.outcome));
    } else if (dependent->ties().after.empty() && !dependent->unwanted) {
      move(*dependent, Phase::ready, now);
    }
  }
}

}  // namespace bulkhead::policy
