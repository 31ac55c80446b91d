#pragma once

// Slots between jobs. Reusing one saves making and removing its cgroup.

#include <map>

#include "isolation/slot.hpp"
#include "os/background.hpp"

namespace bulkhead::keeper {

class Vacancies {
 public:
  explicit Vacancies(os::Background& chores) : chores_(chores) {}

  Result<isolation::Slot> take(const isolation::Site& site, bool own_memory);
  void give_back(const isolation::Site& site, isolation::Slot slot);
  void discard(isolation::Slot slot);
  void keep_only(const isolation::Sites& sites);

 private:
  os::Background& chores_;
  std::map<std::string, std::vector<isolation::Slot>> empty_;  // By compartment.
  std::uint64_t last_number_ = 0;
};

}  // namespace bulkhead::keeper
