#pragma once

#include "cluster/jetstream/cluster.hpp"
#include "common/model/config.hpp"

namespace bulkhead::bridge {

// Each scrape reads the whole cluster, so any one bridge shows all hosts.
Result<> serve_metrics(const cluster::Cluster& cluster, const MetricsSpec& spec);

}  // namespace bulkhead::bridge
