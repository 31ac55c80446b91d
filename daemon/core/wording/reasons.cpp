#include "core/wording/reasons.hpp"

#include "common/base/overloaded.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::wording {
namespace {

using policy::Job;
using policy::Phase;

class JobNames {
 public:
  template <class Jobs>
  void add(const Jobs& jobs) {
    constexpr std::size_t kMostNamed = 10;
    count_ += jobs.size();
    for (auto job = jobs.begin(); job != jobs.end() && ids_.size() < kMostNamed; ++job) ids_.push_back(id_of(*job));
  }

  [[nodiscard]] bool empty() const { return count_ == 0; }

  [[nodiscard]] std::string to_string() const {
    const std::string more = count_ > ids_.size() ? text(" and {} more", count_ - ids_.size()) : "";
    return text("{} {}{}", count_ == 1 ? "job" : "jobs", join(ids_, ", "), more);
  }

 private:
  static JobId id_of(JobId id) { return id; }
  static JobId id_of(const Job* job) { return job->id(); }

  std::vector<JobId> ids_;
  std::size_t count_ = 0;
};

using Kind = policy::Commodity::Kind;

// "2 slots", "280M of memory", "1 item of gpu".
std::string describe_amount(const policy::Commodity& commodity, std::int64_t amount) {
  if (commodity.kind == Kind::memory) return format_size(amount) + " of memory";
  if (commodity.kind == Kind::items) return text("{} of {}", count_of(amount, "item"), commodity.resource);
  return count_of(amount, "slot");
}

std::string describe_shortage(const policy::Shortage& shortage) {
  const auto& [commodity, wanted, available] = shortage;
  const std::string free = commodity.kind == Kind::memory ? format_size(available) : text("{}", available);
  return text("needs {}, with {} free", describe_amount(commodity, wanted), available == 0 ? "none" : free);
}

std::string name_those_ahead(const Job& job) {
  const policy::Pool& pool = *job.pool;
  std::vector<Job*> ahead = pool.ready().contenders(pool.takes_roots());
  ahead.erase(std::ranges::find(ahead, &job), ahead.end());
  if (ahead.empty() || pool.has_jobs_to_resume()) return "a job that has lent its slots";
  JobNames names;
  names.add(ahead);
  return names.to_string() + ", ahead of it";
}

Explanation explain_backlog(const Job& job) {
  const policy::Batch& batch = *batch_of(job);
  const unsigned share = job.pool->share_of(batch.terms);
  Explanation explanation{text("waits for its turn in batch {}, which {} limits to {} at a time", batch.terms.id,
                               batch.terms.share == share ? "-j" : "the pool", share)};
  for (const Job* item : batch.admitted) {
    if (item->is_started()) explanation.holders.push_back(item);
  }
  return explanation;
}

std::string explain_blocked(const Job& job) {
  JobNames earlier;
  earlier.add(job.relations->after);
  const Terms& terms = *job.record.terms;
  return text("comes after {}, which must {} first", earlier.to_string(),
              terms.after_any + terms.after_failure > 0 ? "end" : "succeed");
}

std::string explain_backoff(const Job& job, const Reader& reader, Instant now) {
  const Ending& last = *job.progress->previous;
  return text("is tried again in {}; attempt {} of {}: {}", format_duration(job.alarm - now), job.progress->attempts,
              job.record.terms->retries + 1, reader.sees_all_of(job.record) ? describe(last) : name_of(last.outcome));
}

std::string explain_running(const Job& job, Instant now) {
  JobNames awaited;
  for (const policy::Wait* wait : job.relations->waits) awaited.add(wait->pending);
  if (job.relations->held != nullptr) return "has finished waiting for other jobs, and needs its slot back";
  if (!awaited.empty()) return text("has lent its slot while it waits for {}", awaited.to_string());
  if (job.has_lent) return "has lent its slot to a batch that waits for more input";
  if (job.is_overdue)
    return text("has timed out, and keeps its slot until it is done: it has had that for {}",
                format_duration(now - job.since));
  const Activity activity = job.pool->activity_of(job, now);
  return text("has been running for {}{}{}", format_duration(now - job.since),
              activity == Activity::unknown ? "" : text(", and is {}", name_of(activity)),
              job.is_unwanted ? "; it has been told to stop" : "");
}

Explanation explain_ready(const policy::Pools& pools, const Job& job, Instant now) {
  const policy::Pool& pool = *job.pool;
  const std::size_t position = pool.ready().position_of(job);
  const std::size_t rivals = pool.ready().users() - 1;
  const auto hold = describe_hold(pools, pool, now);
  Explanation explanation = hold ? Explanation{hold->cause, {}, pool.holders()} : explain_shortage(job);
  explanation.text = text(
      "has waited {} at place {} in the queue of pool '{}'{}: {}", format_duration(now - job.since), position,
      pool.name(), rivals == 0 ? "" : text(", taking turns with {}", count_of(rivals, "other user")), explanation.text);
  explanation.position = position;
  return explanation;
}

}  // namespace

std::string describe(const policy::TooDeep& refusal) {
  return text("jobs may be nested at most {} deep, and job {} is that deep already", policy::kDeepestNesting,
              refusal.parent);
}

std::string describe(const policy::Cycle& refusal) {
  constexpr std::size_t kLongest = 4096;
  std::string chain = text("job {}", refusal.links.front().job);
  for (auto link = refusal.links.begin() + 1; link != refusal.links.end() && chain.size() <= kLongest; ++link) {
    chain += text(", which {} job {}", link->by_after ? "comes after" : "waits for", link->job);
  }
  return text("a cycle of waits: job {} would wait for {}", refusal.waiter, shorten(chain, kLongest));
}

std::string describe(const policy::ClaimDeadlock& refusal) {
  JobNames holders;
  holders.add(refusal.holders);
  return text(
      "job {} would wait for ever: job {} {}, and the rest is held by {}; a job that waits lends its slots, but keeps "
      "its memory and items, so let only the inner job claim them",
      refusal.waiter, refusal.stuck, describe_shortage(refusal.shortage), holders.to_string());
}

Explanation explain_shortage(const Job& job) {
  const policy::Pool& pool = *job.pool;
  if (const Result<> fits = policy::check_still_fits(job); !fits) return {"since a reload, " + fits.error().message};
  const auto shortage = policy::shortage_of(job, policy::free_in(pool));
  if (!shortage) return {"what is free is saved for " + name_those_ahead(job), {}, pool.holders()};
  std::vector<const Job*> holders = policy::holders_of(shortage->commodity, pool);
  if (shortage->commodity.kind == Kind::root_slots) {
    return {"the jobs that have started are waiting for other jobs, and must finish first", {}, std::move(holders)};
  }
  if (shortage->commodity.kind == Kind::slots && shortage->wanted == 1) {
    return {text("{} of {} taken", pool.slots_held(), count_of(pool.concurrency(), "slot")), {}, std::move(holders)};
  }
  JobNames names;
  names.add(holders);
  return {text("it {}; the rest is held by {}", describe_shortage(*shortage), names.to_string()), {}, holders};
}

std::string describe(const policy::CriticalStall& stall) {
  constexpr std::array kResources{"CPU", "memory", "I/O"};
  return text("the critical pool '{}' is stalled on {}", stall.pool,
              kResources.at(static_cast<std::size_t>(stall.resource)));
}

std::optional<Finding> describe_hold(const policy::Pools& pools, const policy::Pool& pool, Instant now) {
  const auto hold = pools.hold_on(pool);
  if (!hold) return std::nullopt;
  const char* mend = "mend what the pool's jobs depend on; the circuit closes by itself";
  return std::visit(
      Overloaded{
          [&](policy::Paused) {
            return Finding{"the pool is paused", text("`bulkhead resume {}`", pool.name())};
          },
          [](policy::NoKeeper) {
            return Finding{"the keeper is not ready", "read the daemon's log"};
          },
          [](policy::LostCpus) {
            return Finding{"the pool has lost its CPUs", "see the isolation alert"};
          },
          [&](policy::OpenCircuit circuit) {
            return Finding{"the circuit is open for another " + format_duration(circuit.until - now), mend};
          },
          [](const policy::CriticalStall& stall) {
            return Finding{describe(stall), "relieve that pool; this one then resumes by itself"};
          },
          [&](policy::AwaitsProbes) {
            return Finding{"the circuit is half open, and waits for its probes", mend};
          },
      },
      *hold);
}

Explanation explain(const policy::Pools& pools, const Job& job, const Reader& reader, Instant now) {
  switch (job.phase) {
    case Phase::ahead:
      // Its batch may be gone by now.
      return job.is_unwanted ? Explanation{"has been cancelled, and is being taken back"} : explain_backlog(job);
    case Phase::backlog: return explain_backlog(job);
    case Phase::blocked: return {explain_blocked(job)};
    case Phase::ready: return explain_ready(pools, job, now);
    case Phase::parked: return {"cannot start while the store cannot be written; `bulkhead status` says why"};
    case Phase::suspended: return {"starts when its caller, who is stopped, has been continued"};
    case Phase::backoff: return {explain_backoff(job, reader, now)};
    case Phase::running: return {explain_running(job, now)};
    case Phase::fallback:
      return {text("is being answered by the fallback; its outcome is {}", name_of(job.progress->previous->outcome))};
    case Phase::finished: break;
  }
  return {"has ended, but its outcome is told only when the store has it; `bulkhead status` says why it has not"};
}

}  // namespace bulkhead::wording
