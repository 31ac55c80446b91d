#include "keeper/cgroups/memory.hpp"

#include "common/base/units.hpp"
#include "common/os/file.hpp"
#include "keeper/cgroups/cgroup.hpp"

namespace bulkhead::isolation {

MemoryUse MemoryGroup::use() const {
  const std::string table = read_knob(path + "/memory.stat");
  const auto entry = [&](const char* in_v2, const char* in_v1) {
    return keyed_number(table, v2 ? in_v2 : in_v1).value_or(0);
  };
  return {.total = read_number(path + (v2 ? "/memory.current" : "/memory.usage_in_bytes")).value_or(0),
          .files = entry("file", "total_cache"),
          .dirty = entry("file_dirty", "total_dirty") + entry("file_writeback", "total_writeback"),
          .shared = entry("shmem", "total_shmem"),
          .reclaimable = entry("active_file", "total_active_file") + entry("inactive_file", "total_inactive_file") +
                         keyed_number(table, "slab_reclaimable").value_or(0)};
}

std::optional<std::uint64_t> MemoryGroup::peak() const {
  return read_number(path + (v2 ? "/memory.peak" : "/memory.max_usage_in_bytes"));
}

std::optional<std::uint64_t> MemoryGroup::limit() const {
  constexpr std::uint64_t kNoLimit = std::uint64_t{1} << 62U;  // v1 has a number above this where v2 has "max".
  const auto bytes = read_number(path + (v2 ? "/memory.max" : "/memory.limit_in_bytes"));
  return bytes < kNoLimit ? bytes : std::nullopt;
}

bool MemoryGroup::saw_oom_kill() const {
  return read_keyed(path + (v2 ? "/memory.events" : "/memory.oom_control"), "oom_kill") > 0;
}

MemoryGroup MemoryGroup::parent() const { return {os::parent_of(path), v2}; }

void MemoryGroup::reclaim() const {
  // memory.reclaim would need Linux 5.19. What is left shows in `use`.
  static_cast<void>(os::write_file(path + (v2 ? "/memory.high" : "/memory.force_empty"), "0"));
  if (v2) static_cast<void>(os::write_file(path + "/memory.high", "max"));
}

}  // namespace bulkhead::isolation
