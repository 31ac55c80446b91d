#include "cli/commands/cluster_options.hpp"

#include <cstdlib>

#include "common/base/text.hpp"

namespace bulkhead::client {
namespace {

struct ClusterCommand {
  std::string_view name;
  std::string_view options;  // Any other is refused, so that a new one is never dropped in silence.
};

constexpr auto kClusterCommands = std::to_array<ClusterCommand>({
    {"submit", "pool timeout queue-timeout retries key stdin json"},
    {"wait", "timeout json"},
    {"logs", "follow"},
    {"show", "json"},
    {"list", "pool all state outcome user key json"},
    {"cancel", "pool json"},
    {"status", "json"},
});

// They would take the id of a cluster's job for that of a local one.
constexpr auto kLocalCommandsWithIds = std::to_array<std::string_view>({"why", "rerun", "priority"});

std::optional<std::string> given_for(const Option& option, const Invocation& invocation, const Arguments& general) {
  return invocation.arguments.has(option.name) ? invocation.arguments.last(option.name) : general.last(option.name);
}

std::optional<std::string> variable_if_set(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace

bool works_on_a_cluster(std::string_view command) {
  return std::ranges::count(kClusterCommands, command, &ClusterCommand::name) > 0;
}

Result<> choose_cluster(Invocation& invocation, const Arguments& general, std::span<const Option> options) {
  const std::string_view name = invocation.command;
  invocation.nats = given_for(kNats, invocation, general);
  invocation.creds = given_for(kCreds, invocation, general);
  if (invocation.nats && invocation.socket) return fail("--socket and --nats name two places; keep one");
  const bool heeds_variable = works_on_a_cluster(name) || std::ranges::count(kLocalCommandsWithIds, name) > 0;
  if (!invocation.nats && !invocation.socket && heeds_variable) invocation.nats = variable_if_set("BULKHEAD_NATS");
  if (!invocation.nats) return invocation.creds ? fail("--creds needs --nats URL") : Result<>();
  if (!invocation.creds) invocation.creds = variable_if_set("BULKHEAD_CREDS");

  const auto* command = std::ranges::find(kClusterCommands, name, &ClusterCommand::name);
  if (command == kClusterCommands.end()) {
    return fail("{} does not work with --nats or BULKHEAD_NATS; submit, wait, logs, show, list, cancel and status do",
                name);
  }
  std::vector<std::string_view> allowed = split(command->options, ' ');
  allowed.insert(allowed.end(), {kNats.name, kCreds.name});
  for (const Option& option : options) {
    if (invocation.arguments.has(option.name) && std::ranges::count(allowed, option.name) == 0) {
      return fail("--{} does not work on a cluster", option.name);
    }
  }
  return {};
}

}  // namespace bulkhead::client
