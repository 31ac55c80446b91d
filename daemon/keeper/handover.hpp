// What a keeper leaves in the state folder for the next: its lineage, and the results that no daemon has acknowledged.
#pragma once

#include "protocol/keeper_protocol.hpp"

namespace bulkhead::keeper {

struct Handover {
  Lineage lineage;
  std::vector<Ended> results;
  CpuSet avoided_cpus;   // As the process was started. By the time of a renewal it has changed its own affinity.
  bool stopped = false;  // Else the same process goes on as the next keeper.

  // Takes the file away, so that a keeper that dies leaves none. Without one, a new lineage begins.
  static Result<Handover> take(const std::string& state_dir);
  [[nodiscard]] Result<> leave(const std::string& state_dir) const;

  BULKHEAD_FIELDS(lineage, results, avoided_cpus, stopped)
};

}  // namespace bulkhead::keeper
