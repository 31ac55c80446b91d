// How the jobs of a keeper that has died are found on a host without cgroups.
//
// Their processes have lost their parent, and may have cleared their environment. What they all inherit, and no program
// has a reason to change, is the limit on file locks (`ulimit -x`): Linux has ignored it since 2.4.25, and shows it in
// /proc. So a job without a cgroup gets a huge soft limit that stands for the keeper's state folder.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <string>

namespace bulkhead::isolation {

class KeeperTag {
 public:
  static constexpr int kResource = RLIMIT_LOCKS;

  KeeperTag() = default;
  explicit KeeperTag(const std::string& state_dir);

  [[nodiscard]] rlim_t soft_limit() const { return soft_limit_; }
  static bool is_a_tag(rlim_t soft_limit);

  // For a process that the keeper did not make.
  void attach_to(pid_t process) const;

  // Kills every process that has the tag, and returns when they are gone or cannot be ended.
  void kill_all() const;

 private:
  rlim_t soft_limit_ = RLIM_INFINITY;
};

}  // namespace bulkhead::isolation
