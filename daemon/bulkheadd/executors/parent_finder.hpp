#pragma once

#include "bulkheadd/workers/worker_pools.hpp"
#include "core/lifecycle/lifecycle.hpp"

namespace bulkhead::server {

// Finds the job that a caller belongs to.
class ParentFinder {
 public:
  ParentFinder(const lifecycle::Lifecycle& lifecycle, KeeperLink& keeper, const WorkerPools& workers)
      : lifecycle_(lifecycle), keeper_(keeper), workers_(workers) {}

  // It may answer before it returns.
  template <class Done>
  void find(const RpcCallPtr& call, Done done) const {
    if (lifecycle_.under_way() == 0) return done(std::nullopt);
    if (const auto& tree = call->caller().tree) {
      return done(*tree ? std::optional(workers_.job_for(**tree)) : std::nullopt);
    }
    keeper_.identify(call->caller().process.pid(), [this, call, done = std::move(done)](std::optional<JobId> tree) {
      call->caller().tree = call->caller().process.pid() != 0 ? tree : std::nullopt;  // Else it may be a stranger's.
      find(call, done);
    });
  }

 private:
  const lifecycle::Lifecycle& lifecycle_;
  KeeperLink& keeper_;
  const WorkerPools& workers_;
};

}  // namespace bulkhead::server
