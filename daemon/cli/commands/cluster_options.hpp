// Which commands go to a cluster, and with which options.
#pragma once

#include "cli/client/invocation.hpp"

namespace bulkhead::client {

constexpr Option kNats{"nats", 0, "URL", "act on the cluster at these NATS servers"};
constexpr Option kCreds{"creds", 0, "FILE", "the credentials for them"};

bool works_on_a_cluster(std::string_view command);

// Sets `nats` and `creds` if the command is for a cluster, and then refuses what does not work there.
// `general` are the arguments before the command, and `options` all that the command knows.
Result<> choose_cluster(Invocation& invocation, const Arguments& general, std::span<const Option> options);

}  // namespace bulkhead::client
