#pragma once

// From job records to what a timeline shows of one pool: who had which slot when, and how many waited.

#include <map>
#include <vector>

#include "common/protocol/api.hpp"

namespace bulkhead::client {

struct Span {
  WallTime from;
  WallTime to;
  const api::Job* job = nullptr;
  JobId family = 0;  // The batch that it belongs to or waits for, if any.
};

// Spans that do not overlap, in order.
using Lane = std::vector<Span>;

struct PoolHistory {
  std::vector<Lane> slots;    // Each span takes the lowest lane that is free.
  std::vector<Lane> lending;  // Jobs while they wait for their children.
  std::vector<Span> queued;
};

// The result points into `jobs`.
std::map<std::string, PoolHistory> reconstruct(const std::vector<api::Job>& jobs, WallTime now);

}  // namespace bulkhead::client
