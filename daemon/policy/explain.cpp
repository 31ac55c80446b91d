// Why a job is where it is.
#include "base/text.hpp"
#include "base/units.hpp"
#include "policy/scheduler.hpp"

namespace bulkhead::policy {
namespace {

template <class Jobs>
std::string name_jobs(const Jobs& jobs) {
  constexpr std::size_t kMostNamed = 10;
  std::vector<JobId> ids;
  for (auto job = jobs.begin(); job != jobs.end() && ids.size() < kMostNamed; ++job) ids.push_back((*job)->id);
  const std::string more = jobs.size() > ids.size() ? text(" and {} more", jobs.size() - ids.size()) : "";
  return text("{} {}{}", jobs.size() == 1 ? "job" : "jobs", join(ids, ", "), more);
}

Explanation explain_backlog(const Job& job) {
  const Batch& batch = *job.owner->batch;
  const bool by_share = batch.terms.share && *batch.terms.share <= job.pool->concurrency();
  Explanation explanation{text("waits for its turn in batch {}, which {} limits to {} at a time", batch.terms.id,
                               by_share ? "-j" : "the pool's concurrency",
                               by_share ? *batch.terms.share : job.pool->concurrency())};
  for (const Job* item : batch.admitted) {
    if (item->started()) explanation.holders.push_back(item->id);
  }
  return explanation;
}

std::string explain_running(const Job& job, Instant now) {
  std::vector<const Job*> awaited;
  for (const Wait* join : job.ties().joins) awaited.insert(awaited.end(), join->pending.begin(), join->pending.end());
  if (job.ties().held != nullptr) return "has finished waiting for other jobs, and needs its slot back";
  if (!awaited.empty()) return text("has lent its slot while it waits for {}", name_jobs(awaited));
  if (job.lent) return "has lent its slot to a batch that waits for more input";
  const Activity activity = activity_of(job, now);
  return text("has been running for {}{}{}", format_duration(now - job.since),
              activity == Activity::unknown ? "" : text(", and is {}", name_of(activity)),
              job.unwanted ? "; it has been told to stop" : "");
}

}  // namespace

const Pool* Scheduler::find_pool(std::string_view name) const {
  const auto found = pools_.find(name);
  return found == pools_.end() ? nullptr : &found->second;
}

const Job* Scheduler::find_job(JobId id) const {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : &found->second;
}

std::optional<Finding> Scheduler::hold_on(const Pool& pool, Instant now) const {
  const Breaker& breaker = pool.breaker;
  const char* mend = "mend what the pool's jobs depend on; the circuit closes by itself";
  if (pool.state() == PoolState::paused) {
    return Finding{"the pool is paused", text("`bulkhead resume {}`", pool.spec.name)};
  }
  if (!launching_) return Finding{"the keeper is not ready", "read the daemon's log"};
  if (pool.escapes) return Finding{"the pool has lost its CPUs", "see the isolation alert"};
  if (breaker.circuit() == Circuit::open) {
    return Finding{text("the circuit is open for another {}", format_duration(breaker.deadline() - now)), mend};
  }
  if (is_shed(pool)) return Finding{*shedding_.reason(), "relieve that pool; this one then resumes by itself"};
  if (breaker.circuit() == Circuit::half_open && breaker.probes_wanted() == 0) {
    return Finding{"the circuit is half open, and waits for its probes", mend};
  }
  return std::nullopt;
}

Explanation Scheduler::explain(JobId id, bool in_full, Instant now) const {
  const Job& job = jobs_.at(id);
  const Pool& pool = *job.pool;
  switch (job.phase) {
    case Phase::backlog: return explain_backlog(job);
    case Phase::blocked: return {text("comes after {}, which must succeed first", name_jobs(job.ties().after))};
    case Phase::parked: return {"cannot start while the store cannot be written; `bulkhead status` says why"};
    case Phase::backoff:
      return {text("is tried again in {}; attempt {} of {}: {}", format_duration(job.alarm - now), job.attempts,
                   job.retries + 1, in_full ? describe(*job.previous) : name_of(job.previous->outcome))};
    case Phase::running: return {explain_running(job, now)};
    case Phase::fallback:
      return {text("is being answered by the fallback; its outcome is {}", name_of(job.previous->outcome))};
    case Phase::ready: break;
  }
  const std::size_t position = pool.ready.position_of(job);
  const std::size_t rivals = pool.ready.users() - 1;
  const auto hold = hold_on(pool, now);
  const std::string full = pool.active < pool.concurrency()
                               ? "the jobs that have started are waiting for other jobs, and must finish first"
                               : text("{} of {} taken", pool.active, count_of(pool.concurrency(), "slot"));
  return {text("has waited {} at place {} in the queue of pool '{}'{}: {}", format_duration(now - job.since), position,
               pool.spec.name, rivals == 0 ? "" : text(", taking turns with {}", count_of(rivals, "other user")),
               hold ? hold->cause : full),
          position, holders_of(pool)};
}

}  // namespace bulkhead::policy
