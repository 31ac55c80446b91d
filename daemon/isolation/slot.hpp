#pragma once

#include <sys/types.h>

#include "isolation/site.hpp"

namespace bulkhead::isolation {

// The leaf cgroups that hold one job at a time. On a host without cgroups there are none, and the job's process group
// stands in. A copy names the same cgroups, and may go to another thread.
class Slot {
 public:
  // With `own_memory` the job's memory is measured and limited, where the site can do that.
  static Result<Slot> make(const Site& site, std::uint64_t number, bool own_memory);

  [[nodiscard]] std::uint64_t number() const { return number_; }
  [[nodiscard]] Instant made() const { return made_; }
  [[nodiscard]] const std::optional<std::string>& path() const { return path_; }

  // The job joins this instead of the site's v1 memory group.
  [[nodiscard]] std::optional<std::string> legacy_memory() const { return memory_is_v2_ ? std::nullopt : memory_; }
  [[nodiscard]] bool has_own_memory() const { return own_memory_ && memory_; }

  [[nodiscard]] bool is_empty(pid_t leader) const;
  [[nodiscard]] bool saw_oom_kill() const;
  [[nodiscard]] std::optional<std::uint64_t> peak_memory() const;
  // As the kernel has them: a reload changes the pool's limit before it is done, and never a running job's own.
  [[nodiscard]] Limits memory_limits() const;

  // The CPU time since the last call, and so that of the last job.
  std::optional<Duration> take_cpu_time();

  // These may block. `signal_strays` reaches those that have left the leader's process group.
  [[nodiscard]] std::vector<pid_t> members(pid_t leader) const;
  void signal_strays(pid_t leader, std::initializer_list<int> signals) const;
  void kill(pid_t leader) const;
  void remove() const;

 private:
  std::uint64_t number_ = 0;
  Instant made_ = clock_now();
  std::optional<std::string> path_;
  std::optional<std::string> memory_;
  bool memory_is_v2_ = false;
  bool own_memory_ = false;
  Duration cpu_time_{};
};

// The slot that a cgroup is, or is below. `name` and `tree` are from the mount on.
std::optional<std::uint64_t> slot_number_in(std::string_view name, std::string_view tree);

}  // namespace bulkhead::isolation
