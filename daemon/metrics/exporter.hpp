#pragma once

#include <functional>
#include <memory>

#include "metrics/snapshot.hpp"

namespace bulkhead::metrics {

// Serves /metrics on threads of its own, which inherit the caller's signal mask.
class Exporter {
 public:
  // Called on those threads for each scrape. With nothing, the page has none of bulkhead's series.
  using Source = std::function<std::optional<Snapshot>()>;

  static Result<Exporter> start(const std::string& address, Source source);

 private:
  struct Server;
  std::shared_ptr<Server> server_;
};

}  // namespace bulkhead::metrics
