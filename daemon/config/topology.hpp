#pragma once

#include <vector>

#include "base/result.hpp"
#include "model/cpu_set.hpp"

namespace bulkhead::config {

// The CPUs that pools may use, grouped as the hardware groups them.
struct Topology {
  struct Core {
    CpuSet cpus;  // Its SMT siblings.
    unsigned node = 0;
  };

  std::vector<Core> cores;

  // Those of `usable` that are online.
  static Result<Topology> discover(const CpuSet& usable);

  [[nodiscard]] CpuSet cpus() const;
};

}  // namespace bulkhead::config
