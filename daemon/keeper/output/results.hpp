// The results that no daemon has acknowledged.
#pragma once

#include <map>

#include "common/os/fd.hpp"
#include "common/protocol/keeper_protocol.hpp"
#include "common/protocol/keeper_state.hpp"

namespace bulkhead::keeper {

struct HeldResult {
  Ended ended;
  os::SharedFds files;  // The output that it encloses.

  [[nodiscard]] saved::HeldResult save() const;
  static HeldResult restore(const saved::HeldResult& saved);
};

class Results {
 public:
  void hold(HeldResult result);
  void drop(JobId id);

  [[nodiscard]] const std::map<JobId, HeldResult>& all() const { return results_; }
  [[nodiscard]] std::size_t bytes_of_notes() const { return bytes_of_notes_; }

 private:
  std::map<JobId, HeldResult> results_;
  std::size_t bytes_of_notes_ = 0;
};

}  // namespace bulkhead::keeper
