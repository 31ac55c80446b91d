#pragma once

#include "base/units.hpp"
#include "server/executors/owner.hpp"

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

// For an input or an output that its taker is not made for, which is no failure of the pool's.
inline Ending too_large(std::string reason) {
  return {.outcome = Outcome::not_started, .status = exit_status::kOwnError, .reason = std::move(reason)};
}

}  // namespace bulkhead::server
