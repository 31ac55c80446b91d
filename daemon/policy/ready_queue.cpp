#include "policy/ready_queue.hpp"

namespace bulkhead::policy {
namespace {

auto rank_of(const Job& job) { return std::pair(job.record.terms.priority, static_cast<bool>(job.is_continuing)); }
auto arrival_of(const Job& job) { return std::pair(job.arrived, job.sequence); }

bool comes_earlier(const Job* left, const Job* right) {
  if (rank_of(*left) != rank_of(*right)) return rank_of(*left) > rank_of(*right);
  return std::pair(arrival_of(*left), left->id()) < std::pair(arrival_of(*right), right->id());
}

template <class Order>
Job* first_of(Job* one, Job* other, Order order) {
  if (one == nullptr || other == nullptr) return one != nullptr ? one : other;
  return std::min(one, other, order);
}

}  // namespace

bool ReadyQueue::GoesFirst::operator()(const Job* left, const Job* right) const {
  const bool is_by_arrival = !left->is_reversed && !right->is_reversed;
  if (is_by_arrival || rank_of(*left) != rank_of(*right)) return comes_earlier(left, right);
  if (left->is_reversed != right->is_reversed) return left->is_reversed;
  // The items of one request keep their order.
  return std::pair(arrival_of(*right), left->id()) < std::pair(arrival_of(*left), right->id());
}

Job* ReadyQueue::Line::next(bool roots_too) const {
  return first_of(needed.empty() ? nullptr : needed.front(), others.empty() || !roots_too ? nullptr : others.front(),
                  GoesFirst());
}

ReadyQueue::List& ReadyQueue::Lane::list_of(const Job& job) {
  Line& line = job.is_hurried ? hurried : patient;
  return job.is_needed() ? line.needed : line.others;
}

void ReadyQueue::insert(Job& job) {
  const auto [entry, is_new] = lanes_.try_emplace(job.record.user);
  if (is_new) entry->second = empty_lanes_.emplace(empty_lanes_.end());
  const auto lane = entry->second;
  if (lane->size == 0) turns_.splice(turns_.end(), empty_lanes_, lane);
  lane->list_of(job).insert(&job);
  ++lane->size;
}

void ReadyQueue::erase(Job& job) {
  const auto lane = lanes_.at(job.record.user);
  lane->list_of(job).take(&job);
  --lane->size;
  if (lane->size == 0) empty_lanes_.splice(empty_lanes_.end(), turns_, lane);
}

Job* ReadyQueue::next(bool roots_too) const {
  for (const Lane& lane : turns_) {
    if (Job* job = first_of(lane.hurried.next(roots_too), lane.patient.next(roots_too), comes_earlier)) return job;
  }
  return nullptr;
}

void ReadyQueue::pass_turn(Uid user) { turns_.splice(turns_.end(), turns_, lanes_.at(user)); }

std::size_t ReadyQueue::position_of(const Job& job) const {
  const Lane& lane = *lanes_.at(job.record.user);
  std::size_t position = 1;
  for (const Line* line : {&lane.hurried, &lane.patient}) {
    position += line->needed.count_before(&job) + line->others.count_before(&job);
  }
  return position;
}

}  // namespace bulkhead::policy
