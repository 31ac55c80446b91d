#pragma once

#include "bulkheadd/pools/config_reloader.hpp"
#include "bulkheadd/telemetry/statistics.hpp"

namespace bulkhead::server {

// The state of the pools, for Status and for Prometheus.
struct Overview {
  const event::Loop& loop;
  const policy::Pools& pools;
  const Settings& settings;
  const KeeperLink& keeper;
  const AsyncStore& store;
  const ConfigReloader& reloader;
  const alerts::Board& alerts;
  const WorkerPools& worker_pools;
  Statistics& statistics;

  [[nodiscard]] api::Pool view_of(const policy::Pool& pool) const;
  [[nodiscard]] api::Status::Out status() const;
  [[nodiscard]] metrics::Snapshot snapshot() const;
};

}  // namespace bulkhead::server
