#pragma once

#include "server/handlers/calls.hpp"
#include "server/pools/config_reloader.hpp"
#include "server/telemetry/statistics.hpp"

namespace bulkhead::server {

// The state of the pools, for Status and for Prometheus.
struct Overview {
  const Engine& engine;
  const ConfigReloader& reloader;
  const EventPublisher& publisher;
  const Calls& calls;
  Statistics& statistics;

  [[nodiscard]] api::Pool view_of(const policy::Pool& pool) const;
  [[nodiscard]] api::Status::Out status() const;
  [[nodiscard]] metrics::Snapshot snapshot() const;
};

}  // namespace bulkhead::server
