#include "cluster/jetstream/overview.hpp"

#include "common/base/version.hpp"

namespace bulkhead::cluster {

Result<Overview> survey(const Cluster& cluster) {
  Overview overview{.version = std::string(version())};
  for (const std::string& name : TRY(cluster.pools())) {
    const Result<StreamInfo> info = cluster.queue(name).stream().info();
    if (is_missing(info)) continue;
    if (!info) return Failure(info.error());
    overview.pools.push_back({.name = name, .queued = info->state.messages, .queue = Queue::bound_in(*info)});
  }
  Result<std::vector<HostReport>> reports = cluster.hosts();
  if (is_missing(reports)) return overview;

  for (const HostReport& report : TRY(std::move(reports))) {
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
