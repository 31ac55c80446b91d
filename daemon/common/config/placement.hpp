#pragma once

#include "common/config/top_level.hpp"
#include "common/config/topology.hpp"

namespace bulkhead::config {

Result<Config> place_pools(const TopLevel& top, const Topology& topology, const std::vector<PoolSpec>& before);

}  // namespace bulkhead::config
