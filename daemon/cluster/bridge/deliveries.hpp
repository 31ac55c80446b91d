// What the bridge does about a job that it hears of. Each function starts a thread for it, unless it has one.
#pragma once

#include "cluster/bridge/host.hpp"

namespace bulkhead::bridge {

// A queue has delivered the job's order, for the first time or again.
void take_delivery(Host& host, const std::string& pool, const cluster::Message& message);

// The job may be this host's from an earlier bridge. `key` is that of a local job which claims so.
void look_into(Host& host, JobId id, std::optional<std::string> key = std::nullopt);

}  // namespace bulkhead::bridge
