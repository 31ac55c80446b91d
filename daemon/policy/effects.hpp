// What the scheduler asks the world to do, and tells it.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "model/alert.hpp"
#include "model/job.hpp"
#include "model/pool_spec.hpp"

namespace bulkhead::policy {

using WaitId = std::uint64_t;

// The job has a slot. Answer with `ended`, or with `unstart` or `drop` if no process was made.
struct Start {
  JobId job = 0;
  Progress progress;
};

// End the job's processes, then answer as for Start.
struct Stop {
  JobId job = 0;
  Ending ending;
};

// The job failed, and will be tried again.
struct BackOff {
  JobId job = 0;
  Progress progress;
};

// The scheduler has forgotten the job.
struct Finished {
  JobId job = 0;
  Ending ending;
  std::optional<Ending> fallback;
  unsigned attempts = 0;
  Duration waited{};
};

// Reply to the caller who opened the join. If that is a job, it has its slot back.
struct Release {
  WaitId join = 0;
};

struct Rejected {
  std::string pool;
  Rejection reason = Rejection::queue_full;
};

struct AlertRaised {
  Alert alert;
};

struct AlertCleared {
  AlertKind kind = AlertKind::starvation;
  std::string pool;
  Instant since;
};

struct CircuitChanged {
  std::string pool;
  Circuit circuit = Circuit::closed;
};

// Sheddable pools are held, or with no reason go on again.
struct SheddingChanged {
  std::optional<std::string> reason;
};

// A draining pool is empty, or a retiring one is gone.
struct Emptied {
  std::string pool;
  bool removed = false;
};

using Effect = std::variant<Start, Stop, BackOff, Finished, Release, Rejected, AlertRaised, AlertCleared,
                            CircuitChanged, SheddingChanged, Emptied>;
using Effects = std::vector<Effect>;

}  // namespace bulkhead::policy
