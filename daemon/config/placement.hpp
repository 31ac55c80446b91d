#pragma once

#include "config/top_level.hpp"
#include "config/topology.hpp"

namespace bulkhead::config {

Result<Config> place_pools(const TopLevel& top, const Topology& topology, const std::vector<PoolSpec>& before);

}  // namespace bulkhead::config
