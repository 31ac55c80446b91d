// What follows an attempt: a word to the breaker, and then a retry, the fallback or nothing.
#pragma once

#include <random>

#include "core/policy/pool.hpp"

namespace bulkhead::policy {

void tell_breaker(Job& job, const Ending& ending, Instant now);
Duration backoff_after(unsigned attempts, std::minstd_rand& random);

// Whether a retry, or the fallback, follows. If one is due and something prevents it, the job gets a note of that.
bool decide_retry(Job& job, const Ending& ending, Instant now);
bool decide_fallback(Job& job, const Ending& ending);

constexpr const char* kDeadlineHasPassed = "its deadline has passed";
constexpr const char* kCircuitIsOpen = "the pool's circuit is open";

// Notes why the retries that the job has left are not made.
void forgo_retries(Job& job, std::string_view cause);

// Likewise for a job that already has the slot for a retry or for its fallback.
void forgo_granted(Job& job, std::string_view cause);

}  // namespace bulkhead::policy
