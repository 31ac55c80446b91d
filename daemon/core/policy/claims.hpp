// Whether a claim fits, and who may pass one that does not. docs/scheduling.md has the rules.
#pragma once

#include "core/policy/pool.hpp"
#include "core/policy/reasons.hpp"

namespace bulkhead::policy {

using Amounts = std::map<Commodity, std::int64_t>;

// The first thing of which `available` has too little for the job.
std::optional<Shortage> shortage_of(const Job& job, const Amounts& available);

Amounts free_in(const Pool& pool);

// What would be free if only these jobs of all pools held memory and items, and nobody held slots.
Amounts left_by(const JobSet& holders, const Pool& pool);

// The jobs that hold some of it, the oldest first.
std::vector<const Job*> holders_of(const Commodity& commodity, const Pool& pool);

// Whether a new job with this claim would find it free.
bool is_free(const JobClaim& claim, const Pool& pool);

// A reload can take away what a queued job has claimed.
Result<> check_still_fits(const Job& job);

struct Choice {
  Job* job = nullptr;            // It may start, unless it fails `check_still_fits`.
  const Job* waiting = nullptr;  // The first in the order, if room must be saved for it.
  bool has_spare_slot = false;   // One that is free, and is not being saved.
};

Choice choose(const Pool& pool, bool roots_too);

}  // namespace bulkhead::policy
