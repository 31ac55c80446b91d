// The cluster as `status` and the metrics show it.
#pragma once

#include "cluster/jetstream/cluster.hpp"

namespace bulkhead::cluster {

struct Overview {
  // Its slots are those of the hosts that are heard, and its running jobs those that any host has last reported.
  struct Pool {
    std::string name;
    unsigned hosts = 0;
    unsigned concurrency = 0;
    unsigned free_slots = 0;
    std::int64_t running = 0;
    std::int64_t queued = 0;
    std::int64_t queue = 0;
    BULKHEAD_FIELDS(name, hosts, concurrency, free_slots, running, queued, queue)
  };

  struct Host {
    std::string name;
    std::string user;
    std::string version;
    WallTime last_heard_at;
    bool silent = false;
    unsigned free_slots = 0;
    std::vector<HostPool> pools;
    BULKHEAD_FIELDS(name, user, version, last_heard_at, silent, free_slots, pools)
  };

  std::string version;
  std::vector<Pool> pools;
  std::vector<Host> hosts;
  BULKHEAD_FIELDS(version, pools, hosts)
};

Result<Overview> survey(const Cluster& cluster);

}  // namespace bulkhead::cluster
