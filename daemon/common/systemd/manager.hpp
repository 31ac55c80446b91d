// What bulkhead tells and asks the service manager. Without one, telling does nothing.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/base/result.hpp"
#include "common/base/time.hpp"
#include "common/os/fd.hpp"

namespace bulkhead::sd {

bool host_runs_systemd();

// As in sd_notify: "READY=1".
void notify(const std::string& state);

// Says what the start waits for, and asks for more time.
void notify_waiting(const std::string& status);

// Also asks for enough time to give jobs their grace.
void notify_stopping(Duration longest_grace);

// Whether systemd is stopping our unit for good, and not to restart it. It sends the same signal for both.
Result<bool> is_stopping_for_good();

// The fd store keeps the listening socket open over a restart, so that no connection is refused.
void store_listener(int fd);
os::Fd stored_listener(const std::string& path);

// Moves the processes into a new scope with a delegated cgroup, and returns when they are there. Root's scope goes into
// `slice`; another user's comes from their own manager.
Result<> enter_delegated_scope(const std::string& scope, const std::string& slice, const std::vector<pid_t>& processes);

// Moves a process of this user's from another of their units to `cgroup`, a path below a delegated one.
Result<> attach_to_unit(const std::string& unit, const std::string& cgroup, pid_t process);

// Sets AllowedCPUs= until the next boot. None lifts the restriction.
Result<> set_allowed_cpus(const std::string& unit, const std::vector<unsigned>& cpus);

}  // namespace bulkhead::sd
