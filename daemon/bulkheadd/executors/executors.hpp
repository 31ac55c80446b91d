#pragma once

#include "bulkheadd/executors/process_executor.hpp"
#include "bulkheadd/store/lease_file.hpp"
#include "bulkheadd/workers/worker_pools.hpp"

namespace bulkhead::server {

// Hands each of the lifecycle's effects on an attempt to the executor that has it.
class Executors {
 public:
  using FindOwner = std::function<Owner*(lifecycle::RequestId)>;

  Executors(Inbox& inbox, KeeperLink& keeper, ProcessExecutor& processes, WorkerPools& workers,
            store::LeaseFile& leases, FindOwner find_owner)
      : inbox_(inbox),
        keeper_(keeper),
        processes_(processes),
        workers_(workers),
        leases_(leases),
        find_owner_(std::move(find_owner)) {}

  void carry_out(const lifecycle::ExecutorEffect& effect);

 private:
  Result<> launch(const lifecycle::Launch& launch);
  void stop(const lifecycle::Stop& stop);
  void check_noted(const Result<>& written);

  Inbox& inbox_;
  KeeperLink& keeper_;
  ProcessExecutor& processes_;
  WorkerPools& workers_;
  store::LeaseFile& leases_;
  FindOwner find_owner_;
  sd::Throttle lease_errors_{"the file of leases", 1, 10s};
};

}  // namespace bulkhead::server
