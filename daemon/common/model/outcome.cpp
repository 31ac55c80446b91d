#include "common/model/outcome.hpp"

#include <cstring>

#include "common/base/format.hpp"
#include "common/base/units.hpp"

namespace bulkhead {
namespace {

int status_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::timed_out: return exit_status::kTimedOut;
    case Outcome::out_of_memory: return exit_status::kOutOfMemory;
    case Outcome::cancelled: return exit_status::kCancelled;
    case Outcome::not_started: return exit_status::kCannotRun;
    case Outcome::expired:
    case Outcome::rejected: return exit_status::kTryAgain;
    default: return exit_status::kOwnError;
  }
}

}  // namespace

Ending Ending::exited(int code) {
  return {.outcome = code == 0 ? Outcome::succeeded : Outcome::failed, .status = code};
}

Ending Ending::signalled(int signal) {
  return {.outcome = Outcome::failed, .status = exit_status::kSignalBase + signal, .signal = signal};
}

Ending Ending::decided(Outcome outcome, std::string reason) {
  return {.outcome = outcome, .status = status_of(outcome), .reason = std::move(reason)};
}

Ending Ending::cancelled_by(int signal) {
  return decided(Outcome::cancelled, text("cancelled by SIG{}", ::sigabbrev_np(signal)));
}

Ending Ending::cancelled(std::string_view cause) { return decided(Outcome::cancelled, text("cancelled: {}", cause)); }

Ending Ending::expired(Duration limit) {
  return decided(Outcome::expired, "expired: it got no slot within " + format_duration(limit));
}

Ending Ending::hung_up() { return cancelled("its client went away"); }

Ending Ending::missed_deadline(Duration length, bool had_started) {
  if (had_started) return decided(Outcome::timed_out, "timed out at its deadline of " + format_duration(length));
  return decided(Outcome::expired, "expired: it got no slot before its deadline of " + format_duration(length));
}

Ending Ending::lost(std::string_view cause) { return decided(Outcome::lost, text("lost: {}", cause)); }

Ending Ending::orphaned(std::uint64_t parent_job) { return cancelled(text("its parent, job {}, ended", parent_job)); }

Ending Ending::skipped(std::uint64_t earlier_job, std::optional<Outcome> its_outcome) {
  if (its_outcome == Outcome::succeeded)
    return decided(Outcome::skipped, text("skipped: job {} succeeded", earlier_job));
  return decided(Outcome::skipped, text("skipped: job {} did not succeed{}", earlier_job,
                                        its_outcome ? text(" ({})", name_of(*its_outcome)) : ""));
}

std::string describe(const Ending& ending) {
  if (!ending.reason.empty()) return ending.reason;
  if (!ending.signal) return text("exited with status {}", ending.status);
  const char* name = ::sigabbrev_np(*ending.signal);
  return name != nullptr ? text("was killed by SIG{}", name) : text("was killed by signal {}", *ending.signal);
}

}  // namespace bulkhead
