// The child's side of a launch. Between fork and exec it allocates nothing, so all that it needs is in its plan.
#pragma once

#include "isolation/launch.hpp"
#include "os/process.hpp"

namespace bulkhead::isolation {

struct ChildPlan {
  const LaunchOrder& order;
  std::vector<char*> argv;
  std::vector<char*> env;
  os::CpuMask cpus;
  std::vector<std::pair<int, rlimit>> limits;
  int nice = 0;
  bool reset_oom_score = false;
  bool change_user = false;
  int report_fd = -1;
  std::vector<int> joins = {};  // Files to which it writes "0" in order to join a cgroup.
  std::vector<int> kept = {};   // All descriptors that it uses, in ascending order.

  void list_kept_fds();
};

[[noreturn]] void become_job(ChildPlan& plan);

}  // namespace bulkhead::isolation
