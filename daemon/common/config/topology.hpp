#pragma once

#include <vector>

#include "common/base/result.hpp"
#include "common/model/cpu_set.hpp"

namespace bulkhead::config {

// The CPUs that pools may use, grouped as the hardware groups them.
struct Topology {
  struct Core {
    CpuSet cpus;  // Its SMT siblings.
    unsigned node = 0;
  };

  std::vector<Core> cores;

  // Only a pool that names these gets them: the kernel does not balance load on them, or bulkhead was started without
  // them.
  CpuSet set_aside;

  // Those of `usable` that are online. The `avoided` ones are set aside, as are those of isolcpus=.
  static Result<Topology> discover(const CpuSet& usable, const CpuSet& avoided = {});

  [[nodiscard]] CpuSet cpus() const;
};

}  // namespace bulkhead::config
