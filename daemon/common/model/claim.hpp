// What a job asks of its pool, and what it has been given.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/result.hpp"
#include "common/base/shared.hpp"
#include "common/model/pool_spec.hpp"

namespace bulkhead {

struct JobClaim {
  struct Use {
    std::string resource;
    unsigned count = 1;

    bool operator==(const Use&) const = default;
  };

  unsigned slots = 1;
  std::uint64_t memory = 0;
  std::vector<Use> uses = {};  // By name, each once.
  bool jobserver = false;      // It takes further slots, as tokens, while it runs.

  // Whether it has anything that a waiting job cannot lend.
  [[nodiscard]] bool has_more_than_slots() const { return memory > 0 || !uses.empty(); }

  bool operator==(const JobClaim&) const = default;
};

// Most jobs claim one slot, and the items of a batch all claim the same.
using SharedClaim = Shared<JobClaim>;

struct ResourceItem {
  std::string resource;
  std::string name;

  bool operator==(const ResourceItem&) const = default;
  bool operator<(const ResourceItem& other) const {
    return resource != other.resource ? resource < other.resource : name < other.name;
  }
};

// What an attempt holds from its start to its end.
struct Holding {
  unsigned slots = 1;   // Fewer than it claimed, if the pool has shrunk below that.
  unsigned number = 0;  // BULKHEAD_SLOT. Calls and leases have none.
  std::vector<ResourceItem> items = {};
  // Those of its parent, of the resources that it does not claim itself. No other job gets them before both have ended.
  std::vector<ResourceItem> inherited = {};

  // Its own or inherited ones, joined by commas.
  [[nodiscard]] std::string items_of(std::string_view resource) const;

  bool operator==(const Holding&) const = default;
};

// What a jobserver is told: to offer its build one more token, to take back the one on offer unless the build wants it,
// or to count what it holds for a daemon that is new.
BULKHEAD_ENUM(TokenOrder, offer, recall, count)

// What it says in turn.
struct TokenReport {
  std::optional<unsigned> held;  // The answer to `count`.
  std::optional<unsigned> returned;
  bool asks = false;  // It has none on offer.
};

// Fails with the reason if the pool could not grant the claim even when idle.
Result<> check_fit(const JobClaim& claim, const PoolSpec& pool, unsigned concurrency);

// "BULKHEAD_RESOURCE_GPU".
std::string variable_of_resource(std::string_view resource);

}  // namespace bulkhead
