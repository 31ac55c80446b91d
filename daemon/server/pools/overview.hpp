#pragma once

#include "server/pools/configurator.hpp"
#include "server/watch/statistics.hpp"
#include "server/workers/calls.hpp"

namespace bulkhead::server {

// The state of the pools, for Status and for Prometheus.
struct Overview {
  const Engine& engine;
  const Configurator& configurator;
  const Herald& herald;
  const Calls& calls;
  Statistics& statistics;

  [[nodiscard]] api::Pool view_of(const core::Pool& pool) const;
  [[nodiscard]] api::Status::Out status() const;
  [[nodiscard]] metrics::Snapshot snapshot() const;
};

}  // namespace bulkhead::server
