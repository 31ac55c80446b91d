// Starting a keeper where systemd does not.
#pragma once

#include <sys/types.h>

#include "common/base/result.hpp"

namespace bulkhead::server {

// It gets a session of its own and none of our files, since it may outlive this daemon and its terminal.
Result<pid_t> spawn_keeper(const std::string& state_dir);

// What the last keeper that was started so has written.
std::string read_keeper_log(const std::string& state_dir);

}  // namespace bulkhead::server
