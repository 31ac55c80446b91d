#pragma once

#include <functional>

#include "common/metrics/snapshot.hpp"

namespace bulkhead::metrics {

// Called for each scrape, on the server's threads. With nothing, the page has none of bulkhead's series.
using Source = std::function<std::optional<Snapshot>()>;

// Serves /metrics until the process ends, on threads that inherit the caller's signal mask. Call it only once.
Result<> serve(const std::string& address, Source source);

struct Gauge {
  using Labels = std::vector<std::pair<const char*, std::string>>;

  const char* name;  // Without "bulkhead_".
  const char* help;
  Labels labels;
  double value = 0;
};

// As `serve`, for a program that has only gauges.
Result<> serve_gauges(const std::string& address, std::function<std::vector<Gauge>()> source);

}  // namespace bulkhead::metrics
