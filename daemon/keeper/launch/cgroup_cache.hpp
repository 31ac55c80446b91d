#pragma once

// Slots between jobs. Reusing one saves making and removing its cgroup. A few seconds after the last job, all go.

#include <map>

#include "common/event/loop.hpp"
#include "common/os/background.hpp"
#include "keeper/cgroups/job_cgroup.hpp"
#include "keeper/launch/memory_cgroup_cache.hpp"

namespace bulkhead::keeper {

class CgroupCache {
 public:
  CgroupCache(event::Loop& loop, os::Background& chores)
      : chores_(chores), memory_cgroups_(loop), timer_(loop, [this] { sweep(); }) {}

  Result<isolation::JobCgroup> take(const isolation::PoolCgroup& pool_cgroup, bool own_memory);
  void give_back(const isolation::PoolCgroup& pool_cgroup, isolation::JobCgroup slot, bool reusable);
  void keep_only(const isolation::PoolCgroups& pool_cgroups);
  void wait() { memory_cgroups_.wait(); }

  [[nodiscard]] std::uint64_t last_number() const { return last_number_; }
  void go_on_from(std::uint64_t last_number) { last_number_ = last_number; }

 private:
  void discard(const std::string& pool, isolation::JobCgroup slot);
  void sweep();

  os::Background& chores_;
  MemoryCgroupCache memory_cgroups_;
  std::map<std::string, std::vector<isolation::JobCgroup>> empty_;  // By cgroup.
  std::uint64_t last_number_ = 0;
  Instant last_return_;
  event::Timer timer_;
};

}  // namespace bulkhead::keeper
