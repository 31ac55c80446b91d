// The pool key `borrow`.
#pragma once

#include "common/config/pools.hpp"

namespace bulkhead::config {

Result<> read_borrow(const Value& value, PoolDraft& pool);

// Fills in `limits.borrow`, once every pool has its CPUs. It refuses what the kernel's two ranks cannot express.
Result<> place_borrowers(std::vector<PoolDraft>& pools);

}  // namespace bulkhead::config
