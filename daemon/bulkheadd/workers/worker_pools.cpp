#include "bulkheadd/workers/worker_pools.hpp"

namespace bulkhead::server {

void WorkerPools::reconfigure() {
  for (const auto& [name, pool] : services_.pools) {
    if (pool.spec().worker) pools_.try_emplace(name, services_, pool.spec());
  }
  for (auto& [name, workers] : pools_) workers.configure(services_.pools.find(name));
  std::erase_if(pools_, [this](const auto& entry) {
    return entry.second.size() == 0 && services_.pools.find(entry.first) == nullptr;
  });
}

void WorkerPools::restart(const std::string& pool, WorkerSuccession::Done done) {
  const Instant now = clock_now();
  pools_.at(pool).restart();
  pools_.at(pool).await_deploy(now, std::move(done));
}

void WorkerPools::await_deploys(Instant since, WorkerSuccession::Done done) {
  struct Tally {
    std::size_t left = 0;
    std::vector<std::string> errors = {};
  };

  const auto count = [tally = std::make_shared<Tally>(Tally{pools_.size() + 1}), done](const Result<>& deployed) {
    if (!deployed) tally->errors.push_back(deployed.error().message);
    if (--tally->left == 0) done(tally->errors.empty() ? Result<>() : fail("{}", join(tally->errors, "; ")));
  };
  for (auto& [name, workers] : pools_) workers.await_deploy(since, count);
  count({});
}

void WorkerPools::launch(const lifecycle::Launch& launch, const Owner& owner) {
  const Instant now = clock_now();
  pools_.at(launch.job->record.pool)
      .take({launch.job->id(), owner.input_for(*launch.job), owner.caller().privileged, now,
             launch.timeout ? now + *launch.timeout : kNever});
}

bool WorkerPools::stop(const lifecycle::Job& job, const Ending& ending) {
  const auto workers = pools_.find(job.record.pool);
  if (workers == pools_.end()) return false;
  const bool has_lost_its_caller = ending == Ending::hung_up() || ending == Ending::orphaned(job.record.links->parent);
  return has_lost_its_caller ? workers->second.abandon(job.id()) : workers->second.cancel(job.id(), ending);
}

JobId WorkerPools::job_for(JobId process_tree) const {
  for (const auto& [pool, workers] : pools_) {
    if (const auto job = workers.job_of(process_tree)) return *job;
  }
  return process_tree;
}

const WorkerPool* WorkerPools::find(const std::string& pool) const {
  const auto workers = pools_.find(pool);
  return workers == pools_.end() ? nullptr : &workers->second;
}

}  // namespace bulkhead::server
