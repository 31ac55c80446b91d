#include "keeper/launch/memory_cgroup_cache.hpp"

namespace bulkhead::keeper {
namespace {

constexpr std::size_t kMostKeptCgroups = 32;

// A cache this large is worth more than its dying cgroup costs, and the host's memory bounds the number of those.
constexpr std::uint64_t kValuableCache = std::uint64_t{16} << 20U;

bool may_die(const isolation::MemoryUse& use) { return use.files == 0 || use.files >= kValuableCache; }

// Blocks. Returns the slot, ready for another job, unless it has been removed.
std::optional<MemoryCgroupCache::Spent> try_to_remove(MemoryCgroupCache::Spent spent) {
  const isolation::MemoryGroup& memory = *spent.slot.memory();
  isolation::MemoryUse use = memory.use();
  // Reclaiming dirty pages would have the kernel write out those of the whole host.
  if (!may_die(use) && use.dirty == 0 && use.shared == 0) {
    memory.reclaim();
    use = memory.use();
  }
  // Unlike a cache, files in tmpfs take their room from the next job's limit.
  const bool crowds_next_job = use.shared > spent.slot.own_limit().value_or(UINT64_MAX) / 100;
  if (may_die(use) || crowds_next_job || !spent.reusable) {
    spent.slot.remove();
    return std::nullopt;
  }
  spent.slot.note_inherited_memory();
  return spent;
}

}  // namespace

void MemoryCgroupCache::add(Spent spent) {
  kept_.push_back(std::move(spent));
  if (kept_.size() <= kMostKeptCgroups) return;
  evict(std::move(kept_.front()));
  kept_.pop_front();
}

void MemoryCgroupCache::evict(Spent spent) {
  loop_.offload(
      thread_, [spent = std::move(spent)] { return try_to_remove(spent); },
      [this](std::optional<Spent> stuck) {
        if (stuck) stuck_.emplace(stuck->cgroup, *stuck);
      });
}

std::optional<isolation::JobCgroup> MemoryCgroupCache::take(const isolation::PoolCgroup& pool_cgroup) {
  while (auto entry = stuck_.extract(pool_cgroup.spec.name)) {
    Spent& spent = entry.mapped();
    // A reload may have changed the limit, or removed the pool and its slots and made it anew.
    if (spent.slot.own_limit() == isolation::JobCgroup::own_limit_in(pool_cgroup) &&
        spent.slot.memory()->use().total > 0) {
      return std::move(spent.slot);
    }
    spent.reusable = false;
    evict(std::move(spent));
  }
  return std::nullopt;
}

void MemoryCgroupCache::sweep() {
  for (auto& [cgroup, spent] : std::exchange(stuck_, {})) evict(std::move(spent));
  loop_.offload(
      thread_,
      [all = std::exchange(kept_, {})] {
        std::vector<Spent> staying;
        for (const Spent& spent : all) {
          if (may_die(spent.slot.memory()->use())) {
            spent.slot.remove();
          } else {
            staying.push_back(spent);
          }
        }
        return staying;
      },
      [this](std::vector<Spent> staying) {
        for (Spent& spent : staying) add(std::move(spent));
      });
}

void MemoryCgroupCache::keep_only(const isolation::PoolCgroups& pool_cgroups) {
  std::erase_if(kept_, [&](const Spent& spent) { return !pool_cgroups.contains(spent.cgroup); });
  std::erase_if(stuck_, [&](const auto& entry) { return !pool_cgroups.contains(entry.first); });
}

}  // namespace bulkhead::keeper
