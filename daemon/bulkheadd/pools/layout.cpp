#include "bulkheadd/pools/layout.hpp"

#include "common/base/packed.hpp"
#include "common/base/text.hpp"

namespace bulkhead::server {
namespace {

constexpr std::uint64_t kHookPids = 512;

CpuSet cpus_of_pools(const Config& config, bool dedicated_only) {
  CpuSet all;
  for (const PoolSpec& pool : config.pools) {
    if (pool.limits.dedicated || !dedicated_only) all = all | pool.limits.cpus;
  }
  return all;
}

// For work that belongs to no pool. With reserved CPUs, the pools' are all that bulkhead has.
CpuSet common_cpus(const Config& config) {
  return config.settings.reserve_cpus || config.spare_cpus.empty() ? cpus_of_pools(config, false) : config.spare_cpus;
}

template <Record T>
void add_differing_fields(const T& before, const T& after, std::vector<std::string_view>& names) {
  const std::string earlier = packed::pack(before);
  const std::string later = packed::pack(after);
  for (const std::string_view name : T::kFieldNames) {
    const bool same = packed::Entries::of(earlier)->find(name) == packed::Entries::of(later)->find(name);
    if (!same && name != "limits" && name != "dedicated") names.push_back(name);
  }
}

}  // namespace

PoolSpec fit_retiring(PoolSpec pool, const Config& config, const CpuSet& usable) {
  pool.limits.borrow.reset();
  CpuSet& cpus = pool.limits.cpus;
  cpus = config.settings.reserve_cpus ? CpuSet() : (cpus & usable) - cpus_of_pools(config, true);
  if (cpus.empty()) {
    cpus = common_cpus(config);
    pool.limits.dedicated = false;
  }
  return pool;
}

Layout make_layout(const Config& config, const std::vector<PoolSpec>& retiring,
                   const std::set<std::string>& had_fallbacks) {
  Layout layout{.required = config.settings.isolation_required,
                .reserve_cpus = config.settings.reserve_cpus,
                .spare_cpus = config.spare_cpus};
  for (const auto* pools : {&config.pools, &retiring}) {
    for (const PoolSpec& pool : *pools) {
      const bool may_lack_disks = pools == &retiring && !pool.limits.io_max.empty();
      layout.cgroups.push_back({cgroup_of_pool(pool.name), pool.limits, std::nullopt, may_lack_disks});
      if (pool.tier != Tier::normal) layout.cgroups.back().tier = pool.tier;
      // Beside the pool, not inside it: a pool that has used up its pids, memory or quota must not block its fallback.
      if (pool.fallback || had_fallbacks.contains(pool.name)) {
        layout.cgroups.push_back({cgroup_of_fallback(pool.name), pool.limits, std::nullopt, may_lack_disks});
      }
    }
  }
  if (!config.settings.on_alert.empty()) {
    layout.cgroups.push_back({kHookCgroup, {.cpus = common_cpus(config), .pids = kHookPids}});
  }
  return layout;
}

std::vector<std::string> describe_changes(const Config& before, const Config& after) {
  std::vector<std::string> changes;
  for (const PoolSpec& pool : after.pools) {
    const auto earlier = std::ranges::find(before.pools, pool.name, &PoolSpec::name);
    if (earlier == before.pools.end()) {
      changes.push_back(text("pool '{}' is added, on CPUs {}", pool.name, pool.limits.cpus.to_string()));
      continue;
    }
    std::vector<std::string_view> keys;
    add_differing_fields(earlier->limits, pool.limits, keys);
    add_differing_fields(*earlier, pool, keys);
    const bool has_new_default_wait = std::erase(keys, "waits_are_unbounded") > 0;
    if (has_new_default_wait && earlier->queue_timeout == pool.queue_timeout) keys.emplace_back("queue_timeout");
    if (!keys.empty()) changes.push_back(text("pool '{}' has changed: {}", pool.name, join(keys, ", ")));
  }
  for (const PoolSpec& pool : before.pools) {
    if (std::ranges::count(after.pools, pool.name, &PoolSpec::name) > 0) continue;
    changes.push_back(text("pool '{}' is removed once its jobs have finished", pool.name));
  }

  const auto note = [&](auto Settings::*member, const char* key, const char* when) {
    if (before.settings.*member != after.settings.*member) changes.push_back(text("{} has changed{}", key, when));
  };
  const char* later = ", and takes effect when the daemon next starts";
  note(&Settings::isolation_required, "isolation", "");
  note(&Settings::reserve_cpus, "reserve_cpus", "");
  note(&Settings::default_pool, "default_pool", "");
  note(&Settings::on_alert, "on_alert", "");
  note(&Settings::history, "history", "");
  note(&Settings::metrics, "metrics", later);
  note(&Settings::socket, "socket", later);
  note(&Settings::state_dir, "state_dir", later);
  return changes;
}

}  // namespace bulkhead::server
