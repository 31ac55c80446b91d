// A waiting job lends its slots, but keeps its memory and its items. So jobs can come to wait for what only their own
// end would free, and then one of their waits must be refused. That is promise 6 for claims.
#pragma once

#include "core/policy/effects.hpp"
#include "core/policy/pools.hpp"

namespace bulkhead::policy {

std::optional<WaitRefused> find_claim_deadlock(const Pools& pools);

}  // namespace bulkhead::policy
