// A job with a jobserver takes further slots one at a time. Nobody can see that a build wants a token until it has
// taken one, so each has one on offer, and loses it if others are waiting.
#pragma once

#include "core/policy/effects.hpp"
#include "core/policy/pool.hpp"

namespace bulkhead::policy {

// Of the builds that ask, that of the user who holds the least.
Job* next_build(const Pool& pool);

void give_token(Job& build, Effects& effects);
void take_report(Job& build, const TokenReport& report);

// For when the pool has no slot to hand out. Whether there was a token to recall.
bool recall_token(const Pool& pool, Effects& effects);

}  // namespace bulkhead::policy
