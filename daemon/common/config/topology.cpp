#include "common/config/topology.hpp"

#include <hwloc.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <memory>

namespace bulkhead::config {
namespace {

// hwloc loads every plugin that is installed, with the GPU libraries behind them, and only this variable stops it.
// It is set before main, because the environment must not change once there are threads.
[[gnu::constructor]] void hide_hwloc_plugins() { ::setenv("HWLOC_PLUGINS_PATH", "/dev/null", 1); }

using Machine = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

Result<Machine> load_machine() {
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) return fail_errno("cannot start hwloc");
  Machine machine(handle, hwloc_topology_destroy);
  // The daemon's own cpuset is narrower than the keeper's, so "disallowed" CPUs count too.
  constexpr auto kFlags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING |
                          HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
                          HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS;
  if (hwloc_topology_set_flags(handle, kFlags) != 0 ||
      hwloc_topology_set_io_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_NONE) != 0 ||
      hwloc_topology_set_cache_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_NONE) != 0 ||
      hwloc_topology_load(handle) != 0) {
    return fail_errno("cannot find out how the CPUs are arranged");
  }
  return machine;
}

CpuSet cpus_of(const hwloc_obj& object) {
  std::vector<unsigned> numbers;
  for (int cpu = hwloc_bitmap_first(object.cpuset); cpu != -1; cpu = hwloc_bitmap_next(object.cpuset, cpu)) {
    numbers.push_back(cpu);
  }
  return CpuSet(std::move(numbers));
}

CpuSet isolated_cpus() {
  std::string list;
  std::ifstream("/sys/devices/system/cpu/isolated") >> list;
  return CpuSet::parse(list).value_or(CpuSet());
}

}  // namespace

Result<Topology> Topology::discover(const CpuSet& usable, const CpuSet& avoided) {
  const Machine machine = TRY(load_machine());
  Topology topology;
  // Where the kernel shows no cores, each CPU counts as one.
  const int depth = hwloc_get_type_or_below_depth(machine.get(), HWLOC_OBJ_CORE);
  for (hwloc_obj_t core = hwloc_get_obj_by_depth(machine.get(), depth, 0); core != nullptr; core = core->next_cousin) {
    CpuSet cpus = cpus_of(*core) & usable;
    const auto node = static_cast<unsigned>(std::max(0, hwloc_bitmap_first(core->nodeset)));
    if (!cpus.empty()) topology.cores.push_back({std::move(cpus), node});
  }
  if (topology.cores.empty()) return fail("none of the CPUs that pools may use ({}) is online", usable.to_string());
  topology.set_aside = (avoided | isolated_cpus()) & topology.cpus();
  return topology;
}

CpuSet Topology::cpus() const {
  std::vector<unsigned> numbers;
  for (const Core& core : cores) numbers.insert(numbers.end(), core.cpus.numbers().begin(), core.cpus.numbers().end());
  return CpuSet(std::move(numbers));
}

}  // namespace bulkhead::config
