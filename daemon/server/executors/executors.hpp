#pragma once

#include "server/executors/process_executor.hpp"
#include "server/executors/worker_pools.hpp"

namespace bulkhead::server {

// Hands each of the lifecycle's effects on an attempt to the executor that has it.
class Executors {
 public:
  using FindOwner = std::function<Owner*(lifecycle::RequestId)>;

  Executors(Inbox& inbox, KeeperLink& keeper, ProcessExecutor& processes, WorkerPools& workers, FindOwner find_owner)
      : inbox_(inbox), keeper_(keeper), processes_(processes), workers_(workers), find_owner_(std::move(find_owner)) {}

  void carry_out(const lifecycle::ExecutorEffect& effect);

 private:
  Result<> launch(const lifecycle::Launch& launch);
  void stop(const lifecycle::Stop& stop);

  Inbox& inbox_;
  KeeperLink& keeper_;
  ProcessExecutor& processes_;
  WorkerPools& workers_;
  FindOwner find_owner_;
};

}  // namespace bulkhead::server
