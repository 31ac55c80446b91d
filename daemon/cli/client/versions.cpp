#include "cli/client/versions.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "common/base/text.hpp"
#include "common/base/version.hpp"
#include "common/os/socket.hpp"

namespace bulkhead::client {

bool is_older_than_client(const std::string& daemon_version) {
  return ::strverscmp(daemon_version.c_str(), std::string(version()).c_str()) < 0;
}

std::string describe_version(const std::string& daemon_version) {
  return daemon_version == "0.1.0" ? "0.2.0 or earlier (it calls itself 0.1.0)" : printable(daemon_version);
}

std::string describe_restart(uid_t owner, const std::string& socket) {
  const bool is_ours = owner == ::geteuid();
  const bool is_the_systems = owner == 0 && std::ranges::count(os::user_sockets(), socket) == 0;
  const std::string step = is_the_systems
                               ? text("run `{}systemctl restart bulkhead`", is_ours ? "" : "sudo ")
                               : text("{} `systemctl --user restart bulkhead`", is_ours ? "run" : "have its owner run");
  return step + ", which ends no job; if bulkheadd was started by hand, stop and start it when no job runs";
}

}  // namespace bulkhead::client
