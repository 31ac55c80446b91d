// What the scheduler has decided.
#pragma once

#include <deque>
#include <variant>

#include "common/model/rejected.hpp"
#include "core/policy/job.hpp"
#include "core/policy/reasons.hpp"

namespace bulkhead::policy {

// The job has a slot. Answer with `ended`, or with `unstart` or `drop` if nothing ran.
struct Start {
  Job* job = nullptr;
};

// End the job's attempt, then answer as for Start.
struct Stop {
  Job* job = nullptr;
  Ending ending;
};

// Launch the item without a slot. Answer with `take_over`, or with `unstart` or `drop` if nothing ran.
struct HandAhead {
  Job* job = nullptr;
};

// Get it back if it has not started, and then answer as for HandAhead.
struct Recall {
  Job* job = nullptr;
};

// The job failed, and will be tried again.
struct BackOff {
  Job* job = nullptr;
};

struct Finished {
  Job* job = nullptr;
  Wait* owner = nullptr;
  Ending ending;
  std::optional<Ending> fallback;
  bool has_watchers = false;
  bool has_dependents = false;  // With either, WaitersReleased follows. Until then the job must exist.
};

// A call has passed its deadline. Its caller is told so, while its worker finishes.
struct LeftBehind {
  Job* job = nullptr;
  Wait* owner = nullptr;
  Ending ending;
};

// A job that the wait was for, and did not own, has finished.
struct Watched {
  Wait* wait = nullptr;
  Job* job = nullptr;
};

// A finished job that had dependents or watchers has released them all.
struct WaitersReleased {
  Job* job = nullptr;
};

// Reply to the caller. If that is a job, it has its slot back.
struct Release {
  Wait* wait = nullptr;
};

// The wait could never end, and has been abandoned. Its Release follows.
struct WaitRefused {
  Wait* wait = nullptr;
  ClaimDeadlock deadlock;
};

// For the jobserver of the wait's job.
struct TellJobserver {
  Wait* wait = nullptr;
  TokenOrder order = TokenOrder::offer;
};

// Its queue, its slots or its settings may differ from before.
struct PoolChanged {
  const Pool* pool = nullptr;
};

struct CircuitChanged {
  const Pool* pool = nullptr;
  Circuit circuit = Circuit::closed;
};

// Sheddable pools are held, or with no cause go on again.
struct SheddingChanged {
  std::optional<CriticalStall> cause;
};

// A draining pool is empty, or a retiring one is gone.
struct Emptied {
  const Pool* pool = nullptr;
  bool is_removed = false;
};

using Effect =
    std::variant<Start, Stop, HandAhead, Recall, BackOff, Finished, LeftBehind, Watched, WaitersReleased, Release,
                 WaitRefused, TellJobserver, Rejected, PoolChanged, CircuitChanged, SheddingChanged, Emptied>;
using Effects = std::deque<Effect>;

}  // namespace bulkhead::policy
