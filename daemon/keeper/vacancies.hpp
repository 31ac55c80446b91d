#pragma once

// Slots between jobs. Reusing one saves making and removing its cgroup. A few seconds after the last job, all go.

#include <map>

#include "isolation/slot.hpp"
#include "keeper/memory_slots.hpp"
#include "os/background.hpp"
#include "systemd/loop.hpp"

namespace bulkhead::keeper {

class Vacancies {
 public:
  Vacancies(sd::Loop& loop, os::Background& chores)
      : chores_(chores), memory_slots_(loop), timer_(loop, [this] { sweep(); }) {}

  Result<isolation::Slot> take(const isolation::Site& site, bool own_memory);
  void give_back(const isolation::Site& site, isolation::Slot slot, bool reusable);
  void keep_only(const isolation::Sites& sites);
  void wait() { memory_slots_.wait(); }

 private:
  void discard(isolation::Slot slot);
  void sweep();

  os::Background& chores_;
  MemorySlots memory_slots_;
  std::map<std::string, std::vector<isolation::Slot>> empty_;  // By compartment.
  std::uint64_t last_number_ = 0;
  Instant last_return_;
  sd::Timer timer_;
};

}  // namespace bulkhead::keeper
