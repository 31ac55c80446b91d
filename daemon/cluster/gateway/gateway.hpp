// Runs the client's commands on a cluster. A thread answers their requests as a daemon would, so they are the same
// code as for local jobs.
#pragma once

#include "cli/client/invocation.hpp"
#include "cluster/jetstream/cluster.hpp"

namespace bulkhead::cluster {

Result<int> run_command(client::Invocation invocation);

// The one command that has a report of its own. status.cpp
Result<> print_status(const Cluster& cluster, bool as_json);

}  // namespace bulkhead::cluster
