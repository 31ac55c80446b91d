// What to tell a user whose daemon is older than the client, as a user's own is after a package upgrade.
#pragma once

#include <sys/types.h>

#include <string>

namespace bulkhead::client {

bool is_older_than_client(const std::string& daemon_version);

// For people. Release 0.2.0 gave its version as 0.1.0.
std::string describe_version(const std::string& daemon_version);

// "run `systemctl --user restart bulkhead`...", for the daemon that `owner` runs on `socket`.
std::string describe_restart(uid_t owner, const std::string& socket);

}  // namespace bulkhead::client
