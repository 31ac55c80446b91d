// Whether a pool takes one more job.
#pragma once

#include "core/policy/pools.hpp"

namespace bulkhead::policy {

struct Applicant {
  Uid user = 0;
  const Job* parent = nullptr;
  bool is_item = false;
  bool is_blocked = false;            // It comes after unfinished jobs.
  bool is_patient = false;            // It is a batch, or an item of one, that is not whole.
  bool is_latency_sensitive = false;  // It is a call, a lease or a whole batch.
  SharedClaim claim = {};
};

// Whether the job that asks, or one that waits above it, is the pool's own. Any other is one more caller.
bool is_from_within(const Job* parent, const Pool& pool);

std::optional<Rejection> judge(const Pools& pools, const Pool& pool, const Applicant& applicant);
Rejected facts_of(const Pool& pool, Rejection rejection, Uid user, Instant now);

bool has_room_in_fallback(const Pool& pool);

// Whether the fallback is meant for this rejection, and all its slots are taken.
bool is_fallback_full(const Pool& pool, Rejection rejection);

// Whether the fallback answers in place of this rejection.
bool falls_back(const Pools& pools, const Pool& pool, Rejection rejection);

}  // namespace bulkhead::policy
