#pragma once

#include <map>

#include "model/cgroup_spec.hpp"
#include "protocol/views.hpp"

namespace bulkhead::server {

// Fills in what holds for the pool and what does not. `pools` has the CPUs of every pool.
void add_isolation(api::Pool& view, const IsolationReport& report, const std::vector<Withdrawal>& withdrawals,
                   const std::map<std::string_view, const CpuSet*>& pools);

}  // namespace bulkhead::server
