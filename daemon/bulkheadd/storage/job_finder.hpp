#pragma once

#include "bulkheadd/storage/async_store.hpp"
#include "core/lifecycle/events.hpp"
#include "core/lifecycle/job_table.hpp"

namespace bulkhead::server {

// Looks for jobs that may have left the table. When it answers, which may be before it returns, each job that exists
// is in the table or in the history that it gives.
class JobFinder {
 public:
  using Done = std::function<void(const Result<lifecycle::History>&)>;

  JobFinder(const lifecycle::JobTable& jobs, AsyncStore& store) : jobs_(jobs), store_(store) {}

  void find(const std::vector<JobId>& ids, std::vector<std::string> tokens, Done done) const;

  // Nothing for a job that is in neither.
  [[nodiscard]] const JobRecord* record_of(JobId id, const lifecycle::History& history) const;

 private:
  const lifecycle::JobTable& jobs_;
  AsyncStore& store_;
};

}  // namespace bulkhead::server
