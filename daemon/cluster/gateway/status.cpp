#include "cli/output/table.hpp"
#include "cluster/gateway/gateway.hpp"
#include "cluster/gateway/jobs.hpp"
#include "cluster/jetstream/overview.hpp"

namespace bulkhead::cluster {

Result<> print_status(const Cluster& cluster, bool as_json) {
  const Overview overview = TRY(patiently([&] { return survey(cluster); }));
  if (as_json) return client::print_json(overview);
  client::Table pools;
  pools.add({"POOL", "HOSTS", "RUNNING", "QUEUED"});
  for (const Overview::Pool& pool : overview.pools) {
    pools.add({pool.name, text("{}", pool.hosts), text("{}/{}", pool.running, pool.concurrency),
               text("{}/{}", pool.queued, pool.queue)});
  }
  client::Table hosts;
  hosts.add({"HOST", "POOL", "FREE", "LAST HEARD", "STATE"});
  for (const Overview::Host& host : overview.hosts) {
    const std::string heard = format_duration(std::max(wall_now() - host.last_heard_at, 0us)) + " ago";
    for (const HostPool& pool : host.pools) {
      hosts.add({host.name, pool.name, text("{}/{}", pool.free_slots, pool.slots), heard,
                 host.silent ? "silent" : pool.held.value_or("active")});
    }
  }
  return client::print(text("{}\n{}", pools.take(), hosts.take()));
}

}  // namespace bulkhead::cluster
