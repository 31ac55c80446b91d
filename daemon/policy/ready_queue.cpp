#include "policy/ready_queue.hpp"

namespace bulkhead::policy {

void ReadyQueue::insert(Job& job) {
  const auto [entry, is_new] = lanes_.try_emplace(job.record.user);
  if (is_new) entry->second = empty_lanes_.emplace(empty_lanes_.end());
  const auto lane = entry->second;
  if (lane->empty()) turns_.splice(turns_.end(), empty_lanes_, lane);
  lane->list_of(job).insert(&job);
}

void ReadyQueue::erase(Job& job) {
  const auto lane = lanes_.at(job.record.user);
  lane->list_of(job).take(&job);
  if (lane->empty()) empty_lanes_.splice(empty_lanes_.end(), turns_, lane);
}

Job* ReadyQueue::next(bool roots_too) const {
  for (const Lane& lane : turns_) {
    Job* needed = lane.needed.empty() ? nullptr : lane.needed.front();
    Job* other = lane.others.empty() || !roots_too ? nullptr : lane.others.front();
    if (needed != nullptr && other != nullptr) return std::min(needed, other, GoesFirst());
    if (needed != nullptr || other != nullptr) return needed != nullptr ? needed : other;
  }
  return nullptr;
}

void ReadyQueue::pass_turn(Uid user) { turns_.splice(turns_.end(), turns_, lanes_.at(user)); }

std::size_t ReadyQueue::position_of(const Job& job) const {
  const Lane& lane = *lanes_.at(job.record.user);
  return 1 + lane.needed.count_before(&job) + lane.others.count_before(&job);
}

}  // namespace bulkhead::policy
