// Slots with a memory cgroup of their own, once their job has ended.
//
// A file that a job read or wrote stays cached, and charged to its cgroup. If that is removed, it lives on in the
// kernel as a dying cgroup for as long as the cache does, and thousands of them slow the whole host. So the latest few
// are kept. One that makes way for a newer one gives up its cache and goes, and if it cannot, it takes another job.
#pragma once

#include <deque>

#include "common/event/loop.hpp"
#include "keeper/cgroups/job_cgroup.hpp"

namespace bulkhead::keeper {

class MemoryCgroupCache {
 public:
  struct Spent {
    isolation::JobCgroup slot;
    std::string cgroup;
    bool reusable = false;
  };

  explicit MemoryCgroupCache(event::Loop& loop) : loop_(loop) {}

  void add(Spent spent);

  // One that could not be removed, if there is any.
  std::optional<isolation::JobCgroup> take(const isolation::PoolCgroup& pool_cgroup);

  // Removes those that hold nothing.
  void sweep();
  void keep_only(const isolation::PoolCgroups& pool_cgroups);
  void wait() { thread_.wait(); }

 private:
  void evict(Spent spent);

  event::Loop& loop_;
  std::deque<Spent> kept_;                   // The oldest first.
  std::multimap<std::string, Spent> stuck_;  // By cgroup.
  os::Background thread_{"memory-slots"};
};

}  // namespace bulkhead::keeper
