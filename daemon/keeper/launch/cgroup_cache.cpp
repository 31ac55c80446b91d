#include "keeper/launch/cgroup_cache.hpp"

namespace bulkhead::keeper {
namespace {

constexpr std::size_t kMostKept = 32;  // For each cgroup.
constexpr Duration kKeptFor = 3s;

}  // namespace

Result<isolation::JobCgroup> CgroupCache::take(const isolation::PoolCgroup& pool_cgroup, bool own_memory) {
  std::vector<isolation::JobCgroup>& empty = empty_[pool_cgroup.spec.name];
  if (auto stuck = own_memory ? memory_cgroups_.take(pool_cgroup) : std::nullopt) return std::move(*stuck);
  while (own_memory || empty.empty()) {
    auto made = isolation::JobCgroup::make(pool_cgroup, ++last_number_, own_memory);
    if (made || made.error().number != EEXIST) return made;  // An earlier keeper's job that cannot be killed has it.
  }
  isolation::JobCgroup slot = std::move(empty.back());
  empty.pop_back();
  slot.keep_files_open();
  return slot;
}

void CgroupCache::give_back(const isolation::PoolCgroup& pool_cgroup, isolation::JobCgroup slot, bool reusable) {
  const auto empty = empty_.find(pool_cgroup.spec.name);
  if (slot.has_own_memory()) {
    memory_cgroups_.add({std::move(slot), pool_cgroup.spec.name, reusable});
  } else if (reusable && empty != empty_.end() && empty->second.size() < kMostKept) {
    empty->second.push_back(std::move(slot));
  } else {
    return discard(pool_cgroup.spec.name, std::move(slot));
  }
  last_return_ = clock_now();
  timer_.set_no_later_than(last_return_ + kKeptFor);
}

void CgroupCache::sweep() {
  if (clock_now() < last_return_ + kKeptFor) return timer_.set(last_return_ + kKeptFor);
  memory_cgroups_.sweep();
  for (auto& [name, empty] : empty_) {
    for (isolation::JobCgroup& slot : std::exchange(empty, {})) discard(name, std::move(slot));
  }
}

void CgroupCache::discard(const std::string& pool, isolation::JobCgroup slot) {
  chores_.post(pool, [slot = std::move(slot)] { slot.remove(); });
}

void CgroupCache::keep_only(const isolation::PoolCgroups& pool_cgroups) {
  memory_cgroups_.keep_only(pool_cgroups);
  std::erase_if(empty_, [&](const auto& entry) { return !pool_cgroups.contains(entry.first); });
}

}  // namespace bulkhead::keeper
