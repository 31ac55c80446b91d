// What a pool's jobs lack, and why.
#pragma once

#include "core/alerts/rule.hpp"

namespace bulkhead::alerts {

// What a diagnosis knows besides the rates.
struct Circumstances {
  const PoolSpec& spec;
  unsigned active_jobs;
  std::vector<std::string> busy_neighbours;  // Other pools that are computing on the same CPUs.
  bool alerting;                             // Then half the usual evidence is enough to go on.
};

std::optional<Finding> diagnose(const policy::Rates& rates, const Circumstances& circumstances);

}  // namespace bulkhead::alerts
