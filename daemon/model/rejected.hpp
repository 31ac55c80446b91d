#pragma once

#include "model/pool_spec.hpp"

namespace bulkhead {

// A pool's refusal of a job, with the facts that its caller is told.
struct Rejected {
  std::string pool;
  Rejection reason = Rejection::queue_full;
  unsigned queue = 0;
  unsigned queued = 0;
  std::optional<Duration> open_for;  // What is left of it, unless the circuit is being probed.
  bool is_retiring = false;
};

std::string describe(const Rejected& rejected);

}  // namespace bulkhead
