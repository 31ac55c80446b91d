#pragma once

#include <map>
#include <memory>

#include "common/model/cgroup_spec.hpp"
#include "common/os/fd.hpp"
#include "keeper/cgroups/host.hpp"

namespace bulkhead::isolation {

// A cgroup as it stands in the kernel. It never changes, so any thread may use it; a reload makes a new one.
struct PoolCgroup {
  CgroupSpec spec;
  std::optional<Cgroup> tracking;                       // The v2 cgroup that its slots go under.
  EnumMap<Controller, std::optional<Cgroup>> groups{};  // Where each controller holds.
  EnumMap<Controller, os::Fd> tasks{};                  // The `tasks` files of the v1 groups among them.
  bool memory_limit_waits = false;                      // It was lowered to less than the cgroup holds.

  // `jobs` are samples to fill in, with the paths of their slots.
  [[nodiscard]] Sample sample(const std::vector<std::pair<JobSample, std::string>>& jobs) const;
};

using PoolCgroups = std::map<std::string, std::shared_ptr<const PoolCgroup>, std::less<>>;

}  // namespace bulkhead::isolation
