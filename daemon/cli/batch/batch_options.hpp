#pragma once

#include <array>

#include "cli/client/job_options.hpp"

namespace bulkhead::client {

constexpr std::array kBatch{kPool,
                            kTimeout,
                            kQueueTimeout,
                            kDeadline,
                            kPriority,
                            kRetries,
                            kSlots,
                            kMemory,
                            kUse,
                            kLeftovers,
                            Option{"jobs", 'j', "N", "at most this many at a time; the pool's concurrency by default"},
                            Option{"max-procs", 'P', "N", "the same, as xargs spells it"},
                            Option{"call", 0, nullptr, "hand each item to a warm worker, in place of CMD"},
                            Option{"null", '0', nullptr, "items end with a NUL, not a newline"},
                            Option{"replace", 'I', "STR", "this stands for the item, in place of {}"},
                            Option{"max-args", 'n', "N", "give each command this many lines"},
                            Option{"quote", 'q', nullptr, "take the words of CMD as they are, also > and {} in code"},
                            Option{"keep-order", 'k', nullptr, "write the output in the order of the input"},
                            Option{"tag", 0, nullptr, "begin each line of output with the item and a tab"},
                            Option{"dry-run", 0, nullptr, "print the commands, and run none"},
                            Option{"joblog", 0, "FILE", "log each item that has ended, as GNU parallel does"},
                            Option{"resume", 0, nullptr, "skip the items in the job log"},
                            Option{"resume-failed", 0, nullptr, "skip only those that have succeeded"},
                            Option{"fail-fast", 0, nullptr, "cancel the rest when one fails"},
                            Option{"ungroup", 0, nullptr, "pass output on as it comes"}};

}  // namespace bulkhead::client
