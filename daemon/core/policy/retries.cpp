#include "core/policy/retries.hpp"

#include "common/base/text.hpp"
#include "core/policy/admission.hpp"

namespace bulkhead::policy {
namespace {

constexpr Duration kFirstBackoff = 200ms;
constexpr Duration kLongestBackoff = 30s;
constexpr const char* kInputIsGone = "the job's input was not kept";

// A caller may choose any timeout, and that says nothing of the pool unless the job should long have been done.
bool was_given_time(const Job& job) {
  const std::optional<Duration>& asked = job.record.terms->timeout;
  if (!asked || *asked >= job.pool->spec().timeout.value_or(Duration::max())) return true;
  return *asked >= job.pool->well_past_usual().value_or(Duration::max());
}

std::optional<Breaker::Verdict> verdict_on(const Job& job, const Ending& ending, const BreakerSpec& spec) {
  using enum Breaker::Verdict;
  if (ending.outcome == Outcome::succeeded) return success;
  if (!is_failure(ending.outcome) || job.is_unwanted) return std::nullopt;
  if (ending.outcome == Outcome::timed_out) return was_given_time(job) ? std::optional(hang) : std::nullopt;
  const bool is_callers_fault = ending.reason.empty() && std::ranges::count(spec.ignore, ending.status) > 0;
  return is_callers_fault ? std::nullopt : std::optional(failure);
}

void note_retries_not_made(Job& job, unsigned attempts_made, std::string_view cause) {
  const unsigned retries = job.record.terms->retries;
  if (attempts_made == 0 || attempts_made > retries) return;
  const unsigned left = retries + 1 - attempts_made;
  job.progress.edit().note_cut(text("{} {} not made: {}", left, left == 1 ? "retry was" : "retries were", cause));
}

void note_fallback_not_run(Job& job, std::string_view cause) {
  job.progress.edit().note_cut(text("the fallback did not run: {}", cause));
}

const char* obstacle_to_retry(const Job& job, const Ending& ending, Instant now) {
  // A failure just past the deadline backs off too, and so ends as one just before it does.
  if (ending.outcome == Outcome::timed_out && now >= due_at(job)) return kDeadlineHasPassed;
  if (!job.record.terms->replayable) return kInputIsGone;
  return job.pool->breaker.circuit() == Circuit::open ? kCircuitIsOpen : nullptr;
}

const char* obstacle_to_fallback(const Job& job) {
  if (job.progress->attempts > 0 && !job.record.terms->replayable) return kInputIsGone;
  if (job.pool->has_lost_cpus) return "the pool has lost its CPUs";
  return has_room_in_fallback(*job.pool) ? nullptr : "it had no slot free";
}

}  // namespace

void tell_breaker(Job& job, const Ending& ending, Instant now) {
  const std::optional<BreakerSpec>& spec = job.pool->spec().breaker;
  const auto verdict = spec ? verdict_on(job, ending, *spec) : std::nullopt;
  if (!verdict) return;
  if (job.is_probe) {
    job.is_probe = false;
    job.pool->breaker.probe_ended(verdict != Breaker::Verdict::success, now);
  } else {
    job.pool->breaker.record(*verdict, job.since, now);
  }
}

bool decide_retry(Job& job, const Ending& ending, Instant now) {
  if (job.is_unwanted || job.progress->attempts > job.record.terms->retries) return false;
  if (ending.outcome == Outcome::not_started && job.progress->previous) forgo_retries(job, "the last could not start");
  if (!is_failure(ending.outcome)) return false;
  const char* obstacle = obstacle_to_retry(job, ending, now);
  if (obstacle != nullptr) forgo_retries(job, obstacle);
  return obstacle == nullptr;
}

bool decide_fallback(Job& job, const Ending& ending) {
  if (job.is_unwanted || job.is_lease() || !job.pool->spec().falls_back_on(ending.outcome)) return false;
  const char* obstacle = obstacle_to_fallback(job);
  if (obstacle != nullptr) note_fallback_not_run(job, obstacle);
  return obstacle == nullptr;
}

void forgo_retries(Job& job, std::string_view cause) { note_retries_not_made(job, job.progress->attempts, cause); }

void forgo_granted(Job& job, std::string_view cause) {
  if (job.progress->in_fallback) return note_fallback_not_run(job, cause);
  note_retries_not_made(job, job.progress->attempts - 1, cause);
}

// Between half and all of a delay that doubles, so that jobs that failed together do not return together.
Duration backoff_after(unsigned attempts, std::minstd_rand& random) {
  const Duration longest = std::min(kFirstBackoff * (1U << std::min(attempts - 1, 16U)), kLongestBackoff);
  return Duration(std::uniform_int_distribution(longest.count() / 2, longest.count())(random));
}

}  // namespace bulkhead::policy
