#include "bulkheadd/handlers/sandboxes.hpp"

#include "common/base/text.hpp"
#include "common/os/file.hpp"

namespace bulkhead::server {
namespace {

// The bridge's unit is hardened, yet its whole purpose is to have commands run. Only root can put a process in it.
bool is_the_bridge(const Caller& caller) {
  const std::string cgroups = os::read_file(text("/proc/{}/cgroup", caller.process.original_pid())).value_or("");
  const auto lines = split(cgroups, '\n');
  return std::ranges::count(lines, "0::/system.slice/bulkhead-bridge.service") > 0 && caller.process.pid() != 0;
}

}  // namespace

void Sandboxes::follow_keeper(pid_t keeper) {
  keeper_ = {keeper, os::open_pidfd(keeper)};
  look_at_keeper();
}

// A keeper that has died is taken to be like the next.
void Sandboxes::look_at_keeper() {
  auto seen = os::confinement_of(keeper_.original_pid());
  if (seen && keeper_.pid() != 0) keepers_ = std::move(*seen);
}

std::optional<std::string> Sandboxes::sandbox_of(const Caller& caller) {
  const auto compare = [&] { return os::find_difference(*caller.confinement, keepers_, caller.identity.uid); };
  if (!caller.confinement || !compare()) return std::nullopt;
  look_at_keeper();  // Its first mount may have been removed since.
  return compare();
}

std::optional<protocol::Fault> Sandboxes::check(const Caller& caller, const PoolSpec& pool) {
  if (pool.spawn_for_sandboxes) return std::nullopt;
  const auto refuse = [&](const std::string& cause, std::string_view cure) {
    return protocol::fault(protocol::error::kNotPermitted, "{}; {}, or give pool '{}' `spawn_for_sandboxes: true`",
                           cause, cure, pool.name);
  };
  if (!caller.confinement) {
    return refuse("the job might leave its caller's sandbox, since the daemon cannot see the process that connected",
                  "have that process wait for the reply, and keep it visible in the daemon's /proc");
  }
  const auto sandbox = sandbox_of(caller);
  if (!sandbox || is_the_bridge(caller)) return std::nullopt;
  return refuse(text("the job would leave its caller's sandbox, which has its own {}", *sandbox),
                "use `bulkhead run`, whose job stays inside");
}

}  // namespace bulkhead::server
