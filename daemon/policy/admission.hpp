// Whether a pool takes one more job.
#pragma once

#include "policy/pools.hpp"

namespace bulkhead::policy {

struct Applicant {
  const Job* parent = nullptr;
  bool is_item = false;
  bool is_blocked = false;  // It comes after unfinished jobs.
};

std::optional<Rejection> judge(const Pools& pools, const Pool& pool, const Applicant& applicant);
Rejected facts_of(const Pool& pool, Rejection rejection, Instant now);

bool has_room_in_fallback(const Pool& pool);

// Whether the fallback answers in place of this rejection.
bool falls_back(const Pools& pools, const Pool& pool, Rejection rejection);

}  // namespace bulkhead::policy
