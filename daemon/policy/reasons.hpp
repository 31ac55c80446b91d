// Why a request is refused, and why a pool starts nothing.
#pragma once

#include <variant>

#include "model/job.hpp"
#include "model/rejected.hpp"
#include "policy/shedding.hpp"

namespace bulkhead::policy {

constexpr unsigned kDeepestNesting = 32;

struct TooDeep {
  JobId parent = 0;
};

// `waiter` would wait for the first of `links`, and the last of them is `waiter` again.
struct Cycle {
  struct Link {
    JobId job = 0;
    bool by_after = false;  // The job before it comes after it, and does not wait for it.
  };

  JobId waiter = 0;
  std::vector<Link> links;
};

using Refusal = std::variant<Rejected, TooDeep, Cycle>;

struct Paused {};
struct NoKeeper {};
struct LostCpus {};
struct AwaitsProbes {};

struct OpenCircuit {
  Instant until;
};

using Hold = std::variant<Paused, NoKeeper, LostCpus, OpenCircuit, CriticalStall, AwaitsProbes>;

}  // namespace bulkhead::policy
