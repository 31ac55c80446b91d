#pragma once

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace bulkhead::os {

// Asks for the shortest time slice for this thread, but not for its children. From Linux 6.12 on it then takes the CPU
// from a job when it wakes, instead of waiting out the job's slice while a slot stands empty. Its share stays the same.
inline void lower_wakeup_latency() {
  constexpr std::uint64_t kResetOnFork = 1;
  struct {  // glibc declares sched_attr only from 2.41 on.
    std::uint32_t size = 48;
    std::uint32_t policy = ::sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
    std::uint64_t flags = kResetOnFork;
    std::int32_t nice = ::getpriority(PRIO_PROCESS, 0);
    std::uint32_t priority = 0;
    std::uint64_t slice_nanoseconds = 100'000;
    std::uint64_t deadline = 0;
    std::uint64_t period = 0;
  } attributes;
  ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace bulkhead::os
