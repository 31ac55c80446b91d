// Checks each start against the order of the queue in docs/scheduling.md, by comparing it with every job that it
// passed.
#pragma once

#include "core/lifecycle/job_table.hpp"
#include "oracle.hpp"

namespace bulkhead::simulation {

class OrderCheck {
 public:
  OrderCheck(const lifecycle::JobTable& jobs, Tally& tally) : jobs_(jobs), tally_(tally) {}

  void started(const policy::Job& job);
  void end_round();

 private:
  [[nodiscard]] bool may_pass(const policy::Job& first, const policy::Job& passed) const;
  void compare(const policy::Job& first, const policy::Job& passed);

  const lifecycle::JobTable& jobs_;
  Tally& tally_;
  std::map<JobId, std::pair<bool, Instant>> ready_;  // Before this round, with what may change its place.
};

}  // namespace bulkhead::simulation
