// Why a request is refused, and why a pool starts nothing.
#pragma once

#include <variant>

#include "common/model/job.hpp"
#include "common/model/rejected.hpp"
#include "core/policy/shedding.hpp"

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

// One of the things that a pool hands out.
struct Commodity {
  enum class Kind : unsigned char { items, memory, slots, root_slots };  // The most telling shortage first.

  Kind kind = Kind::slots;
  std::string resource = {};  // For items.

  [[nodiscard]] bool can_be_lent() const { return kind == Kind::slots || kind == Kind::root_slots; }
  bool operator<(const Commodity& other) const {
    return kind != other.kind ? kind < other.kind : resource < other.resource;
  }
};

struct Shortage {
  Commodity commodity;
  std::int64_t wanted = 0;
  std::int64_t available = 0;
};

// `waiter` waits for `stuck`, which lacks what `holders` keep until it has ended.
struct ClaimDeadlock {
  JobId waiter = 0;
  JobId stuck = 0;
  Shortage shortage;
  std::vector<JobId> holders;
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
