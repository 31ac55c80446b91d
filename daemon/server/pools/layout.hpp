// From a configuration to the cgroups that the keeper must make.
#pragma once

#include <map>
#include <set>

#include "model/cgroup_spec.hpp"
#include "model/config.hpp"
#include "protocol/keeper_protocol.hpp"

namespace bulkhead::server {

// A pool that has left the configuration keeps those of its CPUs that no other pool has taken for itself, and borrows
// none.
PoolSpec fit_retiring(PoolSpec pool, const Config& config, const CpuSet& usable);

// `had_fallbacks` are pools whose fallbacks may still be running, though the configuration no longer has them.
Layout make_layout(const Config& config, const std::vector<PoolSpec>& retiring,
                   const std::set<std::string>& had_fallbacks);

// Takes out of the layout what the keeper would ignore or refuse, and returns that by cgroup.
using Withheld = std::map<std::string, std::vector<Shortfall>>;
Withheld withhold_unknown(Layout& layout, const keeper::Capabilities& capabilities);

// One line for each difference.
std::vector<std::string> describe_changes(const Config& before, const Config& after);

}  // namespace bulkhead::server
