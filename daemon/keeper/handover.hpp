// What a keeper leaves in the state folder for the next: its lineage, and the results that no daemon has acknowledged.
#pragma once

#include "wire/keeper_protocol.hpp"

namespace bulkhead::keeper {

struct Handover {
  Lineage lineage;
  std::vector<Ended> results;

  // Takes the file away, so that a keeper that dies leaves none. Without one, a new lineage begins.
  static Result<Handover> take(const std::string& state_dir);
  [[nodiscard]] Result<> leave(const std::string& state_dir) const;

  BULKHEAD_FIELDS(lineage, results)
};

}  // namespace bulkhead::keeper
