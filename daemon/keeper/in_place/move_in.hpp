// Taking a process that a client has forked into a job's cgroups.
#pragma once

#include "common/os/procfs.hpp"
#include "keeper/cgroups/job_cgroup.hpp"
#include "keeper/cgroups/keeper_tag.hpp"

namespace bulkhead::isolation {

// The descriptors are the user's, and may be anything.
struct Applicant {
  os::SharedFd socket;
  os::SharedFd pidfd;
  Uid user = 0;
  pid_t client = 0;
  std::optional<rlim_t> tag = {};  // For it to get, on a host without cgroups.
};

// Fails unless the process made the socket, is the user's, and is the client's child. It blocks, for many milliseconds
// if no process has been moved for a while.
Result<os::ProcessStatus> move_in(const Applicant& applicant, const PoolCgroup& pool_cgroup, const JobCgroup& slot);

}  // namespace bulkhead::isolation
