// The scheduler's reasons, as sentences.
#pragma once

#include "common/model/alert.hpp"
#include "core/policy/claims.hpp"
#include "core/policy/pools.hpp"
#include "core/wording/reader.hpp"

namespace bulkhead::wording {

using bulkhead::describe;
std::string describe(const policy::TooDeep& refusal);
std::string describe(const policy::Cycle& refusal);
std::string describe(const policy::ClaimDeadlock& refusal);
std::string describe(const policy::CriticalStall& stall);

// Why the pool starts nothing even with slots free.
std::optional<Finding> describe_hold(const policy::Pools& pools, const policy::Pool& pool, Instant now);

struct Explanation {
  std::string text;
  std::optional<std::size_t> position = {};
  std::vector<const policy::Job*> holders = {};
};

// What a job that is ready lacks, and who has that. It completes "it has waited 3s: ...".
Explanation explain_shortage(const policy::Job& job);

// Why an unfinished job is where it is. It completes "job 7 ...".
Explanation explain(const policy::Pools& pools, const policy::Job& job, const Reader& reader, Instant now);

}  // namespace bulkhead::wording
