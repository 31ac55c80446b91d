#pragma once

// bench-tool: the floors that bulkhead is compared with, and the jobs and callers that load it.
// Each command prints seconds, one figure a line.

#include <span>

#include "common/base/result.hpp"

namespace bulkhead::bench {

using Words = std::span<char*>;

Result<> spawn(Words words);     // COUNT SLOTS CMD...: the whole time, then each process's.
Result<> compute(Words words);   // MICROSECONDS of CPU.
Result<> deadline(Words words);  // Waits for SIGTERM, and prints its job's id and the time of day.
Result<> echo(Words words);      // A worker that answers with its input.
Result<> relay(Words words);     // SOCKET WORKERS: passes messages to echo processes and back, and does nothing else.
Result<> load(Words words);      // SOCKET CALLERS COUNT MESSAGE: the whole time, then each round trip.
// In its message, {#} stands for the request's number, and {token} for a token like the client's.

}  // namespace bulkhead::bench
