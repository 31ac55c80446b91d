#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/base/fields.hpp"
#include "common/base/time.hpp"

namespace bulkhead {

// A rejection makes no job, so `rejected` is recorded only where a fallback answered in its place.
BULKHEAD_ENUM(Outcome, succeeded, failed, timed_out, out_of_memory, cancelled, not_started, expired, skipped, lost,
              rejected)

BULKHEAD_ENUM(Rejection, queue_full, circuit_open, draining, degraded)

// The outcomes that a retry may cure, and that count against a breaker.
constexpr bool is_failure(Outcome outcome) {
  return outcome == Outcome::failed || outcome == Outcome::timed_out || outcome == Outcome::out_of_memory;
}

// The exit statuses that bulkhead itself decides.
namespace exit_status {
constexpr int kTryAgain = 75;
constexpr int kSomeFailed = 123;
constexpr int kTimedOut = 124;
constexpr int kOwnError = 125;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;
constexpr int kSignalBase = 128;
constexpr int kOutOfMemory = 137;
constexpr int kCancelled = 143;
}  // namespace exit_status

// How one attempt at a job ended.
struct Ending {
  Outcome outcome = Outcome::lost;
  int status = exit_status::kOwnError;  // What `run` exits with.
  std::optional<int> signal;
  std::string reason;        // Why bulkhead decided the status. Empty where the job did.
  bool bad_program = false;  // It did not start for a fault of the program's file, whatever its arguments.

  static Ending exited(int code);
  static Ending signalled(int signal);
  static Ending decided(Outcome outcome, std::string reason);
  static Ending cancelled(std::string_view cause);
  static Ending cancelled_by(int signal);
  static Ending expired(Duration limit);
  static Ending hung_up();
  static Ending missed_deadline(Duration length, bool had_started);
  static Ending lost(std::string_view cause);
  static Ending orphaned(std::uint64_t parent_job);
  static Ending skipped(std::uint64_t earlier_job, std::optional<Outcome> its_outcome);

  bool operator==(const Ending&) const = default;
  BULKHEAD_FIELDS(outcome, status, signal, reason, bad_program)
};

// "exited with status 7", "was killed by SIGSEGV", "timed out after 5s".
std::string describe(const Ending& ending);

}  // namespace bulkhead
