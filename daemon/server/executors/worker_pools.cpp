#include "server/executors/worker_pools.hpp"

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

void WorkerPools::launch(const lifecycle::Launch& launch, const Owner& owner) {
  const Instant now = clock_now();
  pools_.at(launch.job->record.pool)
      .take({launch.job->id(), owner.worker_request(*launch.job), owner.caller().privileged, now,
             launch.timeout ? now + *launch.timeout : kNever});
}

bool WorkerPools::stop(const lifecycle::Job& job, const Ending& ending) {
  const auto workers = pools_.find(job.record.pool);
  return workers != pools_.end() && workers->second.stop(job.id(), ending);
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
