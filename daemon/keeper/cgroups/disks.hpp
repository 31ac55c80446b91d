#pragma once

#include "common/model/pool_spec.hpp"
#include "keeper/cgroups/denial.hpp"
#include "keeper/cgroups/host.hpp"

namespace bulkhead::isolation {

// Makes a v2 cgroup's io.max hold these limits and no others, and reads it back. If a path has no disk that can be
// limited, the other limits are still set and none is lifted. It blocks for as long as the paths' file systems do.
Granted<> limit_disks(const Cgroup& group, const std::vector<DiskLimit>& limits);

}  // namespace bulkhead::isolation
