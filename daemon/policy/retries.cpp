#include "policy/retries.hpp"

#include "policy/admission.hpp"

namespace bulkhead::policy {
namespace {

constexpr Duration kFirstBackoff = 200ms;
constexpr Duration kLongestBackoff = 30s;

}  // namespace

void tell_breaker(Job& job, const Ending& ending, Instant now) {
  const bool failed = is_failure(ending.outcome);
  const bool counts = failed ? !job.is_unwanted : ending.outcome == Outcome::succeeded;
  if (!counts) return;
  if (job.is_probe) {
    job.is_probe = false;
    job.pool->breaker.probe_ended(failed, now);
  } else {
    job.pool->breaker.record(failed, job.since, now);
  }
}

bool gets_retry(const Job& job, const Ending& ending) {
  const Terms& terms = job.record.terms;
  return is_failure(ending.outcome) && job.progress->attempts <= terms.retries && terms.replayable &&
         !job.is_unwanted && job.pool->breaker.circuit() != Circuit::open;
}

bool gets_fallback(const Job& job, const Ending& ending) {
  const bool has_its_input = job.progress->attempts == 0 || job.record.terms.replayable;
  return !job.is_unwanted && has_its_input && has_room_in_fallback(*job.pool) &&
         job.pool->spec().fallback->covers(ending.outcome);
}

// Between half and all of a delay that doubles, so that jobs that failed together do not return together.
Duration backoff_after(unsigned attempts, std::minstd_rand& random) {
  const Duration longest = std::min(kFirstBackoff * (1U << std::min(attempts - 1, 16U)), kLongestBackoff);
  return Duration(std::uniform_int_distribution(longest.count() / 2, longest.count())(random));
}

}  // namespace bulkhead::policy
