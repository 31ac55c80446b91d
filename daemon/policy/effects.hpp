// What the scheduler has decided.
#pragma once

#include <deque>
#include <variant>

#include "model/rejected.hpp"
#include "policy/job.hpp"
#include "policy/shedding.hpp"

namespace bulkhead::policy {

// The job has a slot. Answer with `ended`, or with `unstart` or `drop` if nothing ran.
struct Start {
  Job* job;
};

// End the job's attempt, then answer as for Start.
struct Stop {
  Job* job;
  Ending ending;
};

// The job failed, and will be tried again.
struct BackOff {
  Job* job;
};

struct Finished {
  Job* job;
  Wait* owner;
  Ending ending;
  std::optional<Ending> fallback;
  bool has_watchers = false;
  bool has_dependents = false;  // With either, Untied follows. Until then the job must exist.
};

// A job that the wait was for, and did not own, has finished.
struct Watched {
  Wait* wait;
  Job* job;
};

// A finished job that had dependents or watchers has released them all.
struct Untied {
  Job* job;
};

// Reply to the caller. If that is a job, it has its slot back.
struct Release {
  Wait* wait;
};

// Its queue, its slots or its settings may differ from before.
struct PoolChanged {
  const Pool* pool;
};

struct CircuitChanged {
  const Pool* pool;
  Circuit circuit;
};

// Sheddable pools are held, or with no cause go on again.
struct SheddingChanged {
  std::optional<CriticalStall> cause;
};

// A draining pool is empty, or a retiring one is gone.
struct Emptied {
  const Pool* pool;
  bool is_removed = false;
};

using Effect = std::variant<Start, Stop, BackOff, Finished, Watched, Untied, Release, Rejected, PoolChanged,
                            CircuitChanged, SheddingChanged, Emptied>;
using Effects = std::deque<Effect>;

}  // namespace bulkhead::policy
