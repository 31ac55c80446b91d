#pragma once

#include <sys/types.h>

#include <span>

#include "common/protocol/keeper_state.hpp"
#include "keeper/cgroups/memory.hpp"
#include "keeper/cgroups/pool_cgroup.hpp"

namespace bulkhead::isolation {

// The leaf cgroups that hold one job at a time. On a host without cgroups there are none, and the job's session
// stands in. A copy names the same cgroups, and may go to another thread.
class JobCgroup {
 public:
  // With `own_memory` the job's memory is measured and limited, where the cgroup can do that.
  static Result<JobCgroup> make(const PoolCgroup& pool_cgroup, std::uint64_t number, bool own_memory);

  static JobCgroup restore(const keeper::saved::JobCgroup& saved);
  [[nodiscard]] keeper::saved::JobCgroup save() const;

  [[nodiscard]] std::uint64_t number() const { return number_; }
  [[nodiscard]] Instant made() const { return made_; }
  [[nodiscard]] const std::optional<std::string>& path() const { return path_; }

  [[nodiscard]] const std::string& name() const { return name_; }

  // Without cgroups, a job that runs in place has no session of its own either. Its processes are then the first, those
  // below it, and those that have this variable or this limit.
  void set_mark(keeper::saved::Mark mark) { mark_ = std::move(mark); }
  [[nodiscard]] bool is_marked() const { return mark_.has_value(); }
  [[nodiscard]] bool holds(pid_t leader, pid_t process) const;

  // The job joins this instead of the cgroup's v1 memory group.
  [[nodiscard]] std::optional<std::string> legacy_memory() const;
  [[nodiscard]] bool has_own_memory() const { return own_memory_ && memory_; }
  [[nodiscard]] const std::optional<MemoryGroup>& memory() const { return memory_; }

  // The limit that a job in `cgroup` gets for itself.
  static std::optional<std::uint64_t> own_limit_in(const PoolCgroup& pool_cgroup);
  [[nodiscard]] std::optional<std::uint64_t> own_limit() const { return own_limit_; }

  [[nodiscard]] Result<os::SharedFd> open_folder() const;

  // For a slot that takes one job after another.
  void keep_files_open();

  // Before a slot with its own memory takes another job: what it holds by now is not that job's.
  void note_inherited_memory();

  [[nodiscard]] bool is_empty(pid_t leader) const;
  [[nodiscard]] bool saw_oom_kill() const { return memory_ && memory_->saw_oom_kill(); }
  [[nodiscard]] std::optional<std::uint64_t> peak_memory() const;
  // What its job has put in tmpfs or shared memory.
  [[nodiscard]] std::uint64_t shared_memory() const;
  // As the kernel has them: a reload changes the pool's limit before it is done, and never a running job's own.
  [[nodiscard]] Limits memory_limits() const;

  // The CPU time since the last call, and so that of the last job.
  std::optional<Duration> take_cpu_time();

  // These may block. `signal_members` leaves out the process group `except`, which has been signalled as a whole.
  [[nodiscard]] std::vector<pid_t> members(pid_t leader) const;
  void signal_members(pid_t leader, std::span<const int> signals, std::optional<pid_t> except = {}) const;
  void signal_member(pid_t leader, pid_t member, std::span<const int> signals) const;
  void kill(pid_t leader) const;
  void remove() const;

 private:
  struct OpenFiles {
    os::SharedFd folder;
    os::Fd events;
    os::Fd cpu_stat;
  };

  [[nodiscard]] Result<std::string> read(const char* name, os::Fd OpenFiles::*open_file) const;
  Result<> build(const PoolCgroup& pool_cgroup);
  [[nodiscard]] bool bears_mark(pid_t leader, pid_t process) const;

  std::uint64_t number_ = 0;
  Instant made_ = clock_now();
  std::optional<std::string> path_;
  std::string name_;  // The path from the mount on.
  std::shared_ptr<const OpenFiles> files_;
  std::optional<MemoryGroup> memory_;
  bool own_memory_ = false;
  std::optional<std::uint64_t> own_limit_;
  bool own_limit_is_the_pools_ = false;
  MemoryUse inherited_;
  std::uint64_t inherited_peak_ = 0;
  Duration cpu_time_{};
  std::optional<keeper::saved::Mark> mark_;
};

// The numbers and paths of the slots that a cgroup has, in all hierarchies.
std::vector<std::pair<std::uint64_t, std::string>> slots_in(const PoolCgroup& pool_cgroup);

// The slot that a cgroup is, or is below. `name` and `tree` are from the mount on.
std::optional<std::uint64_t> slot_number_in(std::string_view name, std::string_view tree);

}  // namespace bulkhead::isolation
