#include "cluster/overview.hpp"

#include "base/version.hpp"

namespace bulkhead::cluster {

Result<Overview> survey(const Cluster& cluster) {
  Overview overview{.version = std::string(version())};
  for (const std::string& name : TRY(cluster.pools())) {
    const StreamInfo info = TRY(cluster.queue(name).stream().info());
    overview.pools.push_back({.name = name, .queued = info.state.messages, .queue = Queue::bound_in(info)});
  }
  if (overview.pools.empty()) return overview;

  for (const HostReport& report : TRY(cluster.hosts())) {
    const bool silent = is_silent(report.heard_at, report.timeout, wall_now());
    Overview::Host host{report.name, report.user, report.version, report.heard_at, silent, 0, report.pools};
    for (HostPool& part : host.pools) {
      if (silent) part.free_slots = 0;
      host.free_slots += part.free_slots;
      const auto pool = std::ranges::find(overview.pools, part.name, &Overview::Pool::name);
      if (pool == overview.pools.end()) continue;
      const std::int64_t running = std::min<std::int64_t>(part.jobs, pool->queued);
      pool->running += running;
      pool->queued -= running;
      if (silent) continue;
      ++pool->hosts;
      pool->concurrency += part.slots;
      pool->free_slots += part.free_slots;
    }
    overview.hosts.push_back(std::move(host));
  }
  return overview;
}

}  // namespace bulkhead::cluster
