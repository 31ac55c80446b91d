// Keeps a sandboxed caller in its sandbox.
//
// A job that the keeper spawns has the keeper's namespaces, root folder and seccomp filters, and not its caller's. So a
// container or a hardened unit that is given the socket, as for leases, could otherwise run any command outside.
#pragma once

#include <unistd.h>

#include "bulkheadd/rpc/rpc_call.hpp"
#include "common/model/pool_spec.hpp"

namespace bulkhead::server {

class Sandboxes {
 public:
  // For each keeper that welcomes the daemon.
  void follow_keeper(pid_t keeper);

  // What the caller has that a spawned job would lack, as in "seccomp filter". Nothing also if it could not be seen.
  [[nodiscard]] std::optional<std::string> sandbox_of(const Caller& caller);

  // Whether the pool may spawn a job for the caller.
  [[nodiscard]] std::optional<protocol::Fault> check(const Caller& caller, const PoolSpec& pool);

 private:
  void look_at_keeper();

  os::HeldProcess keeper_;
  os::Confinement keepers_ = os::confinement_of(::getpid()).value_or(os::Confinement());  // Ours, until one is seen.
};

}  // namespace bulkhead::server
