// What /proc says of other processes. Each of these can fail at any time, because the process has exited.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/time.hpp"
#include "common/os/fd.hpp"

namespace bulkhead::os {

struct ProcessStatus {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t session = 0;
  char state = 'S';
  std::string name;    // Any bytes.
  Duration started{};  // Since the boot. With the pid, it names a process for good.
};

std::optional<ProcessStatus> status_of(pid_t process);

// False for a zombie, unless other threads of it still run.
bool is_alive(pid_t process);

std::vector<pid_t> all_processes();

// Whether no process has this number for its pid, its process group or its session.
bool is_pid_unused(pid_t number);

// The effective one.
std::optional<uid_t> user_of(pid_t process);
bool descends_from(pid_t process, pid_t ancestor);

Fd open_pidfd(pid_t process);

// Whether the process still has its pid: it runs, or has yet to be reaped.
bool holds_its_pid(int pidfd);

// A pid with the pidfd that tells whether it has gone to a stranger.
class HeldProcess {
 public:
  HeldProcess() = default;
  HeldProcess(pid_t pid, Fd pidfd) : pid_(pid), pidfd_(std::move(pidfd)) {}

  // 0 once the process has been reaped, and for one outside our pid namespace.
  [[nodiscard]] pid_t pid() const { return pidfd_ && holds_its_pid(pidfd_.get()) ? pid_ : 0; }

  // It may be a stranger's by now.
  [[nodiscard]] pid_t original_pid() const { return pid_; }

  // It becomes readable when the process exits.
  [[nodiscard]] const Fd& pidfd() const { return pidfd_; }

 private:
  pid_t pid_ = 0;
  Fd pidfd_;
};

// Nothing once the process has been reaped.
std::optional<pid_t> pid_of(int pidfd);

// A pid may have gone to a stranger since it was learnt. `is_meant` is asked while a pidfd holds on to the process.
void signal_process(pid_t process, std::span<const int> signals, const std::function<bool()>& is_meant);

}  // namespace bulkhead::os
