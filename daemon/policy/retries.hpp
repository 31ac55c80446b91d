// What follows an attempt: a word to the breaker, and then a retry, the fallback or nothing.
#pragma once

#include <random>

#include "policy/pool.hpp"

namespace bulkhead::policy {

void tell_breaker(Job& job, const Ending& ending, Instant now);
bool gets_retry(const Job& job, const Ending& ending, Instant now);
bool gets_fallback(const Job& job, const Ending& ending);
Duration backoff_after(unsigned attempts, std::minstd_rand& random);

}  // namespace bulkhead::policy
