// The items of batches that have been handed over ahead, so that a slot need not idle until the daemon has heard of an
// end. keeper_protocol.hpp has the rules.
#pragma once

#include <deque>
#include <map>

#include "common/model/job.hpp"

namespace bulkhead::keeper {

class Lines {
 public:
  void add(JobId batch, JobId item) { lines_[batch].push_back(item); }
  void remove(JobId batch, JobId item);

  [[nodiscard]] std::optional<JobId> first_of(JobId batch) const;
  [[nodiscard]] std::size_t length_of(JobId batch) const;
  [[nodiscard]] std::optional<JobId> any_batch() const;

 private:
  std::map<JobId, std::deque<JobId>> lines_;  // None is empty.
};

}  // namespace bulkhead::keeper
