// The options of the commands that start jobs.
#pragma once

#include "common/base/options.hpp"

namespace bulkhead::client {

constexpr Option kPool{"pool", 'p', "POOL", "the pool; by default that of the job that calls, or default_pool"};
constexpr Option kTimeout{"timeout", 0, "D", "end it this long after its start"};
constexpr Option kQueueTimeout{"queue-timeout", 0, "D", "give up if it gets no slot in this time"};
constexpr Option kDeadline{"deadline", 0, "D", "end it all by then, with the time in the queue"};
constexpr Option kPriority{"priority", 0, "N", "higher goes before your other jobs; 0 by default"};
constexpr Option kRetries{"retries", 0, "N", "try again this often after a failure"};
constexpr Option kSlots{"slots", 0, "N", "hold this many of the pool's slots; 1 by default"};
constexpr Option kMemory{"memory", 0, "SIZE", "start when this much of the pool's memory is unclaimed"};
constexpr Option kUse{"use", 0, "NAME[=N]", "hold items of one of the pool's resources; may be repeated"};
constexpr Option kLeftovers{"leftovers", 0, "wait|kill",
                            "for processes that outlive the job's first; the pool's rule by default"};

}  // namespace bulkhead::client
