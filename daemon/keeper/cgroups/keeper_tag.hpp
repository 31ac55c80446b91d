// How a job's processes are found on a host without cgroups, when their session does not tell: after the keeper has
// died, and for a job in place, which shares its caller's session.
//
// They may have lost their parent, and cleared their environment. What they all inherit, and no program
// has a reason to change, is the limit on file locks (`ulimit -x`): Linux has ignored it since 2.4.25, and shows it in
// /proc. So a job without a cgroup gets a huge soft limit that stands for the keeper's state folder and the job.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <string>

namespace bulkhead::isolation {

class KeeperTag {
 public:
  static constexpr int kResource = RLIMIT_LOCKS;

  explicit KeeperTag(const std::string& state_dir);

  [[nodiscard]] rlim_t for_a_spawned_job() const { return first_; }

  // Each differs from those of the other jobs, and of what earlier jobs have left behind.
  [[nodiscard]] rlim_t draw_for_a_job_in_place() const;

  static bool is_a_tag(rlim_t soft_limit);

  // For a process that the keeper did not make.
  static void attach(pid_t process, rlim_t tag);

  // Kills the processes of all this keeper's jobs, and returns when they are gone or cannot be ended.
  void kill_all() const;

 private:
  rlim_t first_;
};

}  // namespace bulkhead::isolation
