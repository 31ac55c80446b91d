#pragma once

#include <sched.h>
#include <sys/resource.h>
#include <sys/types.h>

#include <array>
#include <string>
#include <vector>

#include "common/base/bytes.hpp"
#include "common/base/result.hpp"

namespace bulkhead::os {

// An affinity mask for as many CPUs as Linux can have.
class CpuMask {
 public:
  explicit CpuMask(const std::vector<unsigned>& cpus);
  static CpuMask everything();
  static CpuMask of_this_thread();

  [[nodiscard]] std::vector<unsigned> cpus() const;
  [[nodiscard]] const std::array<cpu_set_t, 8>& sets() const { return sets_; }

  // Returns as sched_setaffinity does. Thread 0 is the caller.
  [[nodiscard]] int apply(pid_t thread) const;

 private:
  std::array<cpu_set_t, 8> sets_{};
};

// The CPUs that this process's cpuset allows, whatever its affinity is now.
std::vector<unsigned> permitted_cpus();

// Those of them that this thread's affinity leaves out, as after taskset or under CPUAffinity=.
std::vector<unsigned> avoided_cpus();

std::vector<pid_t> threads_of(pid_t process);
void pin_process(pid_t process, const CpuMask& mask);

// Keeps this process off the CPUs that pools have to themselves, wherever there are others.
class Pinning {
 public:
  // Of the `spare` CPUs it takes those that the process was started on, if there are any.
  void keep_to(const std::vector<unsigned>& spare) const;

 private:
  std::vector<unsigned> at_start_ = CpuMask::of_this_thread().cpus();
};

// By RLIMIT_ number. Read from /proc, since prlimit needs a capability for other users' processes.
Result<std::vector<rlimit>> limits_of(pid_t process);
Result<int> nice_of(pid_t process);

// These give the default for a process that is gone, and the modest ones also in place of a real-time class.
int modest_policy_of(pid_t process);
int modest_io_priority_of(pid_t process);
int io_priority_of(pid_t process);
int oom_score_of(pid_t process);
bool is_idle_io_priority(int priority);

// A null-terminated array for exec, which points into `words`.
std::vector<char*> exec_array(const Words& words);

}  // namespace bulkhead::os
