#include "keeper/vacancies.hpp"

namespace bulkhead::keeper {
namespace {

constexpr std::size_t kMostKept = 32;  // For each compartment.
constexpr Duration kKeptFor = 3s;

}  // namespace

Result<isolation::Slot> Vacancies::take(const isolation::Site& site, bool own_memory) {
  std::vector<isolation::Slot>& empty = empty_[site.compartment.name];
  if (own_memory || empty.empty()) return isolation::Slot::make(site, ++last_number_, own_memory);
  isolation::Slot slot = std::move(empty.back());
  empty.pop_back();
  return slot;
}

void Vacancies::give_back(const isolation::Site& site, isolation::Slot slot) {
  const auto empty = empty_.find(site.compartment.name);
  if (slot.has_own_memory() || empty == empty_.end() || empty->second.size() == kMostKept) {
    return discard(std::move(slot));
  }
  empty->second.push_back(std::move(slot));
  last_return_ = clock_now();
  timer_.set_no_later_than(last_return_ + kKeptFor);
}

void Vacancies::sweep() {
  if (clock_now() < last_return_ + kKeptFor) return timer_.set(last_return_ + kKeptFor);
  for (auto& [name, empty] : empty_) {
    for (isolation::Slot& slot : std::exchange(empty, {})) discard(std::move(slot));
  }
}

void Vacancies::discard(isolation::Slot slot) {
  chores_.post([slot = std::move(slot)] { slot.remove(); });
}

void Vacancies::keep_only(const isolation::Sites& sites) {
  std::erase_if(empty_, [&](const auto& entry) { return !sites.contains(entry.first); });
}

}  // namespace bulkhead::keeper
