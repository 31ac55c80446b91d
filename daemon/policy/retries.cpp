#include "policy/retries.hpp"

#include "policy/admission.hpp"

namespace bulkhead::policy {
namespace {

constexpr Duration kFirstBackoff = 200ms;
constexpr Duration kLongestBackoff = 30s;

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

bool gets_retry(const Job& job, const Ending& ending, Instant now) {
  const Terms& terms = *job.record.terms;
  // A failure just past the deadline backs off too, and so ends as one just before it does.
  const bool was_cut_off = ending.outcome == Outcome::timed_out && now >= due_at(job);
  return is_failure(ending.outcome) && job.progress->attempts <= terms.retries && terms.replayable &&
         !job.is_unwanted && job.pool->breaker.circuit() != Circuit::open && !was_cut_off;
}

bool gets_fallback(const Job& job, const Ending& ending) {
  const bool has_its_input = job.progress->attempts == 0 || job.record.terms->replayable;
  return !job.is_unwanted && !job.is_lease() && has_its_input && has_room_in_fallback(*job.pool) &&
         job.pool->spec().fallback->covers(ending.outcome);
}

// Between half and all of a delay that doubles, so that jobs that failed together do not return together.
Duration backoff_after(unsigned attempts, std::minstd_rand& random) {
  const Duration longest = std::min(kFirstBackoff * (1U << std::min(attempts - 1, 16U)), kLongestBackoff);
  return Duration(std::uniform_int_distribution(longest.count() / 2, longest.count())(random));
}

}  // namespace bulkhead::policy
