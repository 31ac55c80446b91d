// From a configuration to the cgroups that the keeper must make.
#pragma once

#include <set>

#include "common/model/cgroup_spec.hpp"
#include "common/model/config.hpp"

namespace bulkhead::server {

// A pool that has left the configuration keeps those of its CPUs that no other pool has taken for itself, and borrows
// none.
PoolSpec fit_retiring(PoolSpec pool, const Config& config, const CpuSet& usable);

// `had_fallbacks` are pools whose fallbacks may still be running, though the configuration no longer has them.
Layout make_layout(const Config& config, const std::vector<PoolSpec>& retiring,
                   const std::set<std::string>& had_fallbacks);

// One line for each difference.
std::vector<std::string> describe_changes(const Config& before, const Config& after);

}  // namespace bulkhead::server
