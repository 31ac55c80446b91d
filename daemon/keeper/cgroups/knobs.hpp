// A cgroup's limits as the files of each controller, in v1 and in v2.
#pragma once

#include "common/model/pool_spec.hpp"
#include "keeper/cgroups/denial.hpp"
#include "keeper/cgroups/host.hpp"

namespace bulkhead::isolation {

// What the limits ask of one controller, for people: "cpu_quota 150%". Empty if nothing.
std::string describe_request(Controller controller, const Limits& limits);

// Writes the controller's files where they differ from the limits, and reads them back.
Granted<> enforce(const Cgroup& group, Controller controller, const Limits& limits);

// A v1 cpuset starts with no CPUs and no memory nodes, and does not get back a CPU that was offline.
Granted<> inherit_cpuset(const Cgroup& parent, const Cgroup& child);

CpuSet effective_cpus(const Cgroup& group);

// Limits the memory of one slot, and has all of it killed together where the kernel can do that.
Result<> limit_slot_memory(const std::string& path, bool v2, std::optional<std::uint64_t> bytes);

}  // namespace bulkhead::isolation
