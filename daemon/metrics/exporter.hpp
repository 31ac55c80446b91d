#pragma once

#include <functional>

#include "metrics/snapshot.hpp"

namespace bulkhead::metrics {

// Called for each scrape, on the server's threads. With nothing, the page has none of bulkhead's series.
using Source = std::function<std::optional<Snapshot>()>;

// Serves /metrics until the process ends, on threads that inherit the caller's signal mask. Call it only once.
Result<> serve(const std::string& address, Source source);

}  // namespace bulkhead::metrics
