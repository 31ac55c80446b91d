// A lease cannot be ended, and a worker is worth keeping. Such a job times out, but holds its slot until it is done.
#include "common/base/units.hpp"
#include "core/policy/retries.hpp"
#include "core/policy/scheduler.hpp"

namespace bulkhead::policy {
namespace {

constexpr Duration kLongestUnwantedCall = 30s;

// How long it may run, whatever its deadline. A fallback can take a call's place only once that has ended.
Duration time_to_finish(const Job& job) {
  if (job.executor != Executor::worker || job.pool->spec().falls_back_on(Outcome::timed_out)) return 0s;
  return job.pool->well_past_usual().value_or(kLongestUnwantedCall);
}

}  // namespace

// What is left of a deadline becomes the job's timeout, which its executor enforces also while the daemon is away.
void Scheduler::limit_run(Job& job) {
  Pool& pool = *job.pool;
  if (job.is_lease() && pool.spec().timeout) pool.set_alarm(job, job.since + *pool.spec().timeout);
  if (!deadline_of(job)) return;
  const Duration left = std::max(due_at(job) - job.since, 1us);
  const Duration granted = std::max(left, time_to_finish(job));
  if (granted > left) pool.set_alarm(job, due_at(job));
  std::optional<Duration>& timeout = job.record.terms.edit().timeout;
  timeout = std::min(timeout.value_or(granted), granted);
}

void Scheduler::become_overdue(Job& job, Instant now) {
  const Duration limit = job.alarm - job.since;
  job.pool->set_alarm(job, kNever);
  if (job.is_unwanted || job.is_overdue || (!job.is_lease() && job.owner == nullptr)) return;
  job.pool->mark_overdue(job);
  std::optional<Ending>& ending = job.progress.edit().previous;
  if (job.is_lease()) {
    ending = Ending::decided(Outcome::timed_out, "timed out: it was held for more than " + format_duration(limit));
    return tell_breaker(job, *ending, now);
  }
  ending = Ending::missed_deadline(job.owner->deadline->length, true);
  job.record.terms.edit().replayable = false;
  effects_.emplace_back(LeftBehind{&job, job.owner, *ending});
  leave_owner(job);
}

}  // namespace bulkhead::policy
