#pragma once

#include <functional>

#include "common/model/cpu_set.hpp"
#include "keeper/cgroups/denial.hpp"
#include "keeper/cgroups/host.hpp"

namespace bulkhead::isolation {

// Sets AllowedCPUs= on a systemd unit. The unit's files are systemd's, which would undo a direct write.
using SetAllowedCpus = std::function<Result<>(const std::string& unit, const CpuSet& cpus)>;

// A cpuset partition, which takes CPUs from the rest of the host. Only a cgroup right below the root can be one.
class Partition {
 public:
  // The one above `tree`, provided that it is bulkhead's own.
  static Granted<Partition> above(const Cgroup& tree, SetAllowedCpus set_allowed_cpus);

  // Also repairs it.
  Granted<> reserve(const CpuSet& cpus) const;
  void release() const;

  [[nodiscard]] bool holds(const CpuSet& cpus) const;

  // The kernel announces changes of this file.
  [[nodiscard]] std::string state_file() const { return top_.file("cpuset.cpus.partition"); }

 private:
  Partition(Cgroup top, SetAllowedCpus set_allowed_cpus)
      : top_(std::move(top)), set_allowed_cpus_(std::move(set_allowed_cpus)) {}

  Result<> allow(const CpuSet& cpus) const;

  Cgroup top_;
  SetAllowedCpus set_allowed_cpus_;
};

}  // namespace bulkhead::isolation
