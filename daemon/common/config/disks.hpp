// The pool key `io_max`. Only the keeper sees devices, so it finds the disk under each path.
#pragma once

#include "common/config/values.hpp"
#include "common/model/pool_spec.hpp"

namespace bulkhead::config {

Result<std::vector<DiskLimit>> read_io_max(const Value& value);

}  // namespace bulkhead::config
