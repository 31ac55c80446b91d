#pragma once

#include "bulkheadd/dispatch/owner.hpp"
#include "bulkheadd/workers/worker_pool.hpp"
#include "core/lifecycle/effects.hpp"

namespace bulkhead::server {

// Runs calls on the warm workers of their pools.
class WorkerPools {
 public:
  WorkerPools(event::Loop& loop, KeeperLink& keeper, Inbox& inbox, const policy::Pools& pools, std::string socket,
              WorkerStarts::Report report)
      : pump_(loop), services_{{{{loop, coder_, pump_}, keeper, std::move(socket)}, pools, std::move(report)}, inbox} {
    WorkerPipes::remove_leftovers(services_.socket);
  }

  // After the pools or the keeper have changed.
  void reconfigure();

  // The pool must have a worker. Tells when its new workers have taken over, or why they cannot.
  void restart(const std::string& pool, WorkerSuccession::Done done);

  // Tells the same of all deploys that have begun since then.
  void await_deploys(Instant since, WorkerSuccession::Done done);

  void launch(const lifecycle::Launch& launch, const Owner& owner);

  // Whether a worker has the call. If the caller has only gone away, that worker may finish it.
  bool stop(const lifecycle::Job& job, const Ending& ending);

  // A worker is no job, but stands for the call that it serves.
  [[nodiscard]] JobId job_for(JobId process_tree) const;
  [[nodiscard]] const WorkerPool* find(const std::string& pool) const;

 private:
  os::Background coder_{"worker lines"};
  event::Pump pump_;
  WorkerPool::Services services_;
  std::map<std::string, WorkerPool> pools_;
};

}  // namespace bulkhead::server
