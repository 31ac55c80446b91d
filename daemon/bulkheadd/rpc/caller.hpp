// Who is at the other end of a connection. The kernel is asked once, when the connection is accepted.
#pragma once

#include <sys/types.h>

#include "bulkheadd/rpc/budget.hpp"
#include "bulkheadd/rpc/users.hpp"
#include "common/model/job.hpp"
#include "common/os/confinement.hpp"
#include "common/os/procfs.hpp"

namespace bulkhead::server {

struct Caller {
  static constexpr std::size_t kFds = 2;  // Its connection and its pidfd.

  Identity identity;
  os::HeldProcess process;  // The one that connected. The connection may outlive it.
  User user;
  int nice = 0;
  Deference deference;
  std::vector<ResourceLimit> limits;
  std::optional<os::Confinement> confinement;  // Absent if the process could not be seen.
  bool privileged = false;                     // Root, or the daemon's owner.
  Budget::Account* account = nullptr;

  // The keeper's name for the process tree that the caller is in, once it has been asked.
  std::optional<std::optional<JobId>> tree;

  [[nodiscard]] bool owns(const JobRecord& job) const { return privileged || job.user == identity.uid; }
  [[nodiscard]] bool may_gain_privileges() const { return confinement && !confinement->no_new_privs; }
};

// Fills in all but `user`, `account` and `tree`.
Result<Caller> identify_caller(int socket);

}  // namespace bulkhead::server
