// What /proc says of other processes. Each of these can fail at any time, because the process has exited.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/time.hpp"
#include "os/fd.hpp"

namespace bulkhead::os {

struct ProcessStatus {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t session = 0;
  char state = 'S';
  std::string name;    // Any bytes.
  Duration started{};  // Since the boot. With the pid, it names a process for good.
  Duration cpu{};      // With that of the children that it has reaped.
};

std::optional<ProcessStatus> status_of(pid_t process);

struct ProcessActivity : ProcessStatus {
  std::uint64_t written = 0;  // Bytes, with those of the children that it has reaped.
  std::uint64_t read = 0;
  std::uint64_t read_itself = 0;
  bool runnable = false;     // A thread has a CPU or wants one.
  bool waits_in_io = false;  // A thread waits for a disk, or for a reader to take what it writes.
};

// Nothing for a zombie.
std::optional<ProcessActivity> activity_of(pid_t process);

// The effective one.
std::optional<uid_t> user_of(pid_t process);
bool descends_from(pid_t process, pid_t ancestor);

// False also if that cannot be told.
bool may_gain_privileges(pid_t process);

Fd open_pidfd(pid_t process);

// Nothing once the process has been reaped.
std::optional<pid_t> pid_of(int pidfd);

// A pid may have gone to a stranger since it was learnt. `is_meant` is asked while a pidfd holds on to the process.
void signal_process(pid_t process, std::span<const int> signals, const std::function<bool()>& is_meant);

}  // namespace bulkhead::os
