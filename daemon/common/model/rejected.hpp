#pragma once

#include "common/model/pool_spec.hpp"

namespace bulkhead {

// A pool's refusal of a job, with the facts that its caller is told.
struct Rejected {
  std::string pool;
  Rejection reason = Rejection::queue_full;
  unsigned queue = 0;
  unsigned queued = 0;
  std::optional<Duration> open_for;  // What is left of it, unless the circuit is being probed.
  bool is_retiring = false;
  unsigned queued_by_others = 0;
  bool is_fallback_full = false;  // Otherwise the fallback would have answered.
};

std::string describe(const Rejected& rejected);

}  // namespace bulkhead
