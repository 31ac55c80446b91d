#pragma once

#include "lifecycle/effects.hpp"
#include "server/executors/owner.hpp"
#include "server/executors/worker_pool.hpp"

namespace bulkhead::server {

// Runs calls on the warm workers of their pools.
class WorkerPools {
 public:
  WorkerPools(event::Loop& loop, KeeperLink& keeper, Inbox& inbox, const policy::Pools& pools, std::string socket,
              WorkerPool::Services::Report report)
      : services_{{loop, keeper, parser_, std::move(socket)}, inbox, pools, std::move(report)} {}

  // After the pools or the keeper have changed.
  void reconfigure();

  void launch(const lifecycle::Launch& launch, const Owner& owner);

  // Whether a worker has the call. It then ends when that worker is gone.
  bool stop(const lifecycle::Job& job, const Ending& ending);

  // A worker is no job, but stands for the call that it serves.
  [[nodiscard]] JobId job_for(JobId process_tree) const;
  [[nodiscard]] const WorkerPool* find(const std::string& pool) const;

 private:
  os::Background parser_{"answers"};
  WorkerPool::Services services_;
  std::map<std::string, WorkerPool> pools_;
};

}  // namespace bulkhead::server
