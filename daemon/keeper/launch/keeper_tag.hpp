// How a job's processes are found on a host without cgroups, when their session does not tell: after the keeper has
// died, and for a job in place, which shares its caller's session.
//
// They may have lost their parent, and cleared their environment. What they all inherit, and no program
// has a reason to change, is the limit on file locks (`ulimit -x`): Linux has ignored it since 2.4.25, and shows it in
// /proc. So a job without a cgroup gets a huge soft limit that stands for the keeper's state folder and the job.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <cstdint>
#include <string>

namespace bulkhead::isolation {

class KeeperTag {
 public:
  static constexpr int kResource = RLIMIT_LOCKS;

  KeeperTag() = default;
  explicit KeeperTag(const std::string& state_dir);

  // `job_cgroup` is the number that the job's cgroup would have.
  [[nodiscard]] rlim_t soft_limit(std::uint64_t job_cgroup) const;
  static bool is_a_tag(rlim_t soft_limit);

  // For a process that the keeper did not make.
  void attach_to(pid_t process, std::uint64_t job_cgroup) const;

  // Kills the processes of all this keeper's jobs, and returns when they are gone or cannot be ended.
  void kill_all() const;

 private:
  rlim_t first_ = RLIM_INFINITY;
};

}  // namespace bulkhead::isolation
