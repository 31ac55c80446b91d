#include "policy/ready_queue.hpp"

#include <algorithm>

#include "base/invariant.hpp"

namespace bulkhead::policy {

void ReadyQueue::insert(Job& job) {
  const auto [entry, is_new] = lanes_.try_emplace(job.user);
  if (is_new) entry->second = turns_.emplace(turns_.end());
  (job.needed() ? entry->second->needed : entry->second->others).insert(&job);
}

void ReadyQueue::erase(Job& job) {
  const auto lane = lanes_.at(job.user);
  INVARIANT((job.needed() ? lane->needed : lane->others).erase(&job) == 1);
  if (lane->needed.empty() && lane->others.empty()) {
    turns_.erase(lane);
    lanes_.erase(job.user);
  }
}

Job* ReadyQueue::next(bool roots_too) const {
  for (const Lane& lane : turns_) {
    Job* needed = lane.needed.empty() ? nullptr : *lane.needed.begin();
    Job* other = lane.others.empty() || !roots_too ? nullptr : *lane.others.begin();
    if (needed != nullptr && other != nullptr) return std::min(needed, other, GoesFirst());
    if (needed != nullptr || other != nullptr) return needed != nullptr ? needed : other;
  }
  return nullptr;
}

void ReadyQueue::pass_turn(Uid user) { turns_.splice(turns_.end(), turns_, lanes_.at(user)); }

std::size_t ReadyQueue::position_of(const Job& job) const {
  const auto ahead = [&](const auto& jobs) {
    return std::distance(jobs.begin(), jobs.lower_bound(const_cast<Job*>(&job)));
  };
  const Lane& lane = *lanes_.at(job.user);
  return 1 + ahead(lane.needed) + ahead(lane.others);
}

}  // namespace bulkhead::policy
