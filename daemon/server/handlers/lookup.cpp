#include "server/handlers/lookup.hpp"

namespace bulkhead::server {

JobPtr job_from_history(FinishedJob finished) {
  auto job = std::make_shared<Job>();
  job->record = std::move(finished.record);
  job->life().result = std::move(finished.result);
  return job;
}

void look_up(Engine& engine, const std::vector<JobId>& ids, std::function<void(Checked<std::vector<JobPtr>>)> done) {
  if (ids.size() > api::kMostIds) {
    return done(tl::unexpected(
        protocol::fault(protocol::error::kLimitExceeded, "a request may name at most {} jobs", api::kMostIds)));
  }
  std::vector<JobPtr> jobs;
  std::vector<JobId> missing;
  for (const JobId id : ids) {
    if (!jobs.emplace_back(engine.find(id))) missing.push_back(id);
  }
  if (missing.empty()) return done(std::move(jobs));

  using Found = std::vector<std::optional<FinishedJob>>;
  engine.context().archive.read<Found>(
      [missing](store::Store& store) -> Result<Found> {
        Found found;
        for (const JobId id : missing) found.push_back(TRY(store.find(id)));
        return found;
      },
      [missing, jobs = std::move(jobs), done = std::move(done)](Result<Found> found) mutable {
        if (!found) return done(tl::unexpected(unavailable(found.error())));
        for (std::size_t next = 0; JobPtr & job : jobs) {
          if (job) continue;
          if (!found->at(next)) return done(tl::unexpected(no_such_job(missing[next])));
          job = job_from_history(std::move(*found->at(next++)));
        }
        done(std::move(jobs));
      });
}

void look_up_own(Engine& engine, const RpcCallPtr& call, const std::vector<JobId>& ids,
                 std::function<void(std::vector<JobPtr>)> done) {
  look_up(engine, ids, [call, done = std::move(done)](Checked<std::vector<JobPtr>> jobs) {
    if (!jobs) return call->fail(jobs.error());
    for (const JobPtr& job : *jobs) {
      if (!call->caller().owns(job->record)) return call->fail(not_yours(job->record.id));
    }
    done(std::move(*jobs));
  });
}

}  // namespace bulkhead::server
