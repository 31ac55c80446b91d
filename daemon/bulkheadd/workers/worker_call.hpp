#pragma once

#include "bulkheadd/dispatch/owner.hpp"
#include "common/base/units.hpp"

namespace bulkhead::server {

// A call that has a slot, and is owed a worker.
struct WorkerCall {
  JobId job = 0;
  CallInput input;
  bool is_privileged = false;  // Its caller is.
  Instant began;
  Instant deadline = kNever;
  bool is_stopped = false;  // Nobody waits for its answer any more.

  [[nodiscard]] Ending timed_out() const {
    return Ending::decided(Outcome::timed_out, "timed out after " + format_duration(deadline - began));
  }
};

}  // namespace bulkhead::server
