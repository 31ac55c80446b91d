// What a memory cgroup holds, in v1 and in v2.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace bulkhead::isolation {

// In bytes, with the cgroups below it. The kernel may be two seconds late with all but `total`.
struct MemoryUse {
  std::uint64_t total = 0;
  std::uint64_t files = 0;        // Pages of files, which stay charged to it when its processes are gone.
  std::uint64_t dirty = 0;        // Of those, the ones that have yet to reach the disk,
  std::uint64_t shared = 0;       // and the ones that have no disk: tmpfs and shared memory.
  std::uint64_t reclaimable = 0;  // What the kernel would give up before it killed.
};

struct MemoryGroup {
  std::string path;
  bool v2 = false;

  [[nodiscard]] MemoryUse use() const;
  [[nodiscard]] std::optional<std::uint64_t> peak() const;
  [[nodiscard]] std::optional<std::uint64_t> limit() const;
  [[nodiscard]] bool saw_oom_kill() const;
  [[nodiscard]] MemoryGroup parent() const;

  // Has the kernel drop all that it can. It blocks.
  void reclaim() const;
};

}  // namespace bulkhead::isolation
