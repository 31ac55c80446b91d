#pragma once

#include <string>
#include <vector>

#include "common/model/job.hpp"

namespace bulkhead {

// `store` concerns the whole daemon; the others concern one pool.
BULKHEAD_ENUM(AlertKind, starvation, contention, pressure, saturation, circuit_open, isolation, worker, store)

// What a job that holds a slot is doing. `stalled` wants a CPU and gets little; `lending` waits for other jobs.
BULKHEAD_ENUM(Activity, unknown, computing, stalled, blocked, lending, stopped)

// Something that is wrong, and what to do about it.
struct Finding {
  std::string cause;
  std::string next_step;
  std::optional<std::string> public_cause = {};  // For all but root and the daemon's owner, where `cause` is private.
};

struct Alert {
  AlertKind kind = AlertKind::starvation;
  std::string pool;
  Instant since;
  Finding finding;
  std::vector<JobId> holders;  // The oldest first.
};

// An alert in history.
struct AlertSpan {
  AlertKind kind = AlertKind::starvation;
  std::string pool;
  WallTime since;
  std::optional<WallTime> until;

  BULKHEAD_FIELDS(kind, pool, since, until)
};

}  // namespace bulkhead
