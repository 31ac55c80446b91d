#pragma once

#include <array>

#include "client/job_options.hpp"

namespace bulkhead::client {

constexpr std::array kBatch{kPool,
                            kTimeout,
                            kQueueTimeout,
                            kDeadline,
                            kPriority,
                            kRetries,
                            Option{"jobs", 'j', "N", "at most this many at a time; the pool's concurrency by default"},
                            Option{"call", 0, nullptr, "hand each item to a warm worker, in place of CMD"},
                            Option{"null", '0', nullptr, "items end with a NUL, not a newline"},
                            Option{"fail-fast", 0, nullptr, "cancel the rest when one fails"},
                            Option{"ungroup", 0, nullptr, "pass output on as it comes"}};

}  // namespace bulkhead::client
