#pragma once

#include <span>

#include "core/policy/job.hpp"
#include "core/policy/reasons.hpp"

namespace bulkhead::policy {

// The cycle that `waiter` would close by waiting for `awaited`. It takes time in proportion to what depends on the
// waiter or to what the awaited jobs depend on, whichever is less.
std::optional<Cycle> find_cycle(const Job& waiter, std::span<Job* const> awaited);

}  // namespace bulkhead::policy
