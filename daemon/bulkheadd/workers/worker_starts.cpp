#include "bulkheadd/workers/worker_starts.hpp"

namespace bulkhead::server {
namespace {

constexpr Duration kFirstBackoff = 100ms;
constexpr Duration kLongestBackoff = 10s;

}  // namespace

void WorkerStarts::note_failure(const WorkerSpec& spec, const std::string& why, std::string_view stderr_tail) {
  const std::string_view tail = trim(stderr_tail);
  failure_ = tail.empty() ? why : text("{}; its stderr ends: {}", why, printable(tail));
  if (clock_now() >= next_try_) backoff_ = std::clamp(2 * backoff_, kFirstBackoff, kLongestBackoff);
  next_try_ = clock_now() + backoff_;
  log_.write(sd::Level::warning, why);
  report_(pool_, Finding{"its workers cannot start: " + *failure_,
                         text("run {} as user {} to see why, then mend it or reload with another command",
                              shell_words(spec.command, 200), spec.user),
                         "its workers cannot start"});
}

// The backoff stays, in case this worker too is gone before it has served a call.
void WorkerStarts::clear_failure() {
  if (!failure_) return;
  failure_.reset();
  next_try_ = {};
  report_(pool_, std::nullopt);
}

void WorkerStarts::forget_backoff() {
  backoff_ = {};
  next_try_ = {};
}

}  // namespace bulkhead::server
