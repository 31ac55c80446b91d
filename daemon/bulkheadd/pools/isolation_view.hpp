#pragma once

#include "common/model/cgroup_spec.hpp"
#include "common/protocol/views.hpp"
#include "core/policy/pools.hpp"

namespace bulkhead::server {

// Fills in what holds for the pool and what does not.
void add_isolation(api::Pool& view, const IsolationReport& report, const std::vector<Withdrawal>& withdrawals,
                   const policy::Pools& pools);

// Other pools' CPUs on which the kernel now lets this one run. `usable` are those that pools can have at all.
CpuSet borrowable_cpus(const PoolSpec& pool, const IsolationReport& report, const CpuSet& usable);

}  // namespace bulkhead::server
