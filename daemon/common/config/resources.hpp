#pragma once

#include "common/config/pools.hpp"

namespace bulkhead::config {

Result<std::vector<ResourceSpec>> read_resources(const Value& value);

// An item belongs to one pool, whose queue alone decides who gets it. `value` is the map of all pools.
Result<> check_items_are_unshared(const std::vector<PoolDraft>& pools, const Value& value);

}  // namespace bulkhead::config
