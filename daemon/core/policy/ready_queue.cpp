#include "core/policy/ready_queue.hpp"

namespace bulkhead::policy {
namespace {

auto rank_of(const Job& job) { return std::pair(job.record.terms->priority, static_cast<bool>(job.is_continuing)); }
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
  const bool is_by_arrival = !left->is_newest_first && !right->is_newest_first;
  if (is_by_arrival || rank_of(*left) != rank_of(*right)) return comes_earlier(left, right);
  if (left->is_newest_first != right->is_newest_first) return left->is_newest_first;
  // The items of one request keep their order.
  return std::pair(arrival_of(*right), left->id()) < std::pair(arrival_of(*left), right->id());
}

ReadyQueue::Line ReadyQueue::Line::of(const Job& job) {
  Line line{job.is_latency_sensitive, job.is_needed(), job.claim().memory > 0 ? "memory" : ""};
  for (const JobClaim::Use& use : job.claim().uses) line.kind += ' ' + use.resource;
  return line;
}

Job* ReadyQueue::Lane::next(bool roots_too, std::span<Job* const> passed) const {
  Job* sensitive = nullptr;
  Job* patient = nullptr;
  for (const auto& [line, jobs] : lines) {
    if (jobs.empty() || !(roots_too || line.is_needed) || std::ranges::count(passed, jobs.front()) > 0) continue;
    Job*& first = line.is_latency_sensitive ? sensitive : patient;
    first = first_of(first, jobs.front(), GoesFirst());
  }
  return first_of(sensitive, patient, comes_earlier);
}

void ReadyQueue::Lane::take(Job& job) {
  const auto line = lines.find(Line::of(job));
  line->second.take(&job);
  if (line->second.empty() && !line->first.kind.empty()) lines.erase(line);
}

void ReadyQueue::insert(Job& job) {
  const auto [entry, is_new] = lanes_.try_emplace(job.record.user);
  if (is_new) entry->second = empty_lanes_.insert(empty_lanes_.end(), {.user = job.record.user});
  const auto lane = entry->second;
  if (lane->size == 0) turns_.splice(turns_.end(), empty_lanes_, lane);
  lane->lines[Line::of(job)].insert(&job);
  ++lane->size;
}

void ReadyQueue::erase(Job& job) {
  const auto lane = lanes_.at(job.record.user);
  lane->take(job);
  --lane->size;
  if (lane->size > 0) return;
  empty_lanes_.splice(empty_lanes_.end(), turns_, lane);
  stop_saving_for(lane->user);
}

void ReadyQueue::stop_saving_for(Uid user) {
  if (saving_for_ == user) saving_for_.reset();
}

double ReadyQueue::standing_of(const Lane& lane) const {
  return users() == 1 || saving_for_ == lane.user ? -1 : share_of_(lane.user);
}

Job* ReadyQueue::next(bool roots_too) const {
  Job* first = nullptr;
  double lowest = 0;
  for (const Lane& lane : turns_) {
    const double standing = standing_of(lane);
    Job* job = first == nullptr || standing < lowest ? lane.next(roots_too) : nullptr;
    if (job == nullptr) continue;
    first = job;
    lowest = standing;
    if (lowest <= 0 && !saving_for_) break;
  }
  return first;
}

std::vector<Job*> ReadyQueue::contenders(bool roots_too) const {
  std::multimap<double, const Lane*> lanes;  // Equals keep their order.
  for (const Lane& lane : turns_) lanes.emplace(standing_of(lane), &lane);
  std::vector<Job*> contenders;
  for (const auto& [standing, lane] : lanes) {
    const std::size_t own = contenders.size();
    while (Job* job = lane->next(roots_too, std::span(contenders).subspan(own))) contenders.push_back(job);
  }
  return contenders;
}

Job* ReadyQueue::next_unlike(const Job& job) const {
  const List& jobs = lanes_.at(job.record.user)->lines.at(Line::of(job));
  for (auto other = jobs.lower_bound(&job); other != jobs.end(); ++other) {
    if ((*other)->record.terms->claim != job.record.terms->claim) return *other;
  }
  return nullptr;
}

std::vector<Job*> ReadyQueue::needed_claimants() const {
  std::vector<Job*> claimants;
  for (const Lane& lane : turns_) {
    for (const auto& [line, jobs] : lane.lines) {
      if (!line.is_needed || line.kind.empty()) continue;
      for (Job* job : jobs) claimants.push_back(job);
    }
  }
  return claimants;
}

void ReadyQueue::pass_turn(Uid user) { turns_.splice(turns_.end(), turns_, lanes_.at(user)); }

std::size_t ReadyQueue::position_of(const Job& job) const {
  std::size_t position = 1;
  for (const auto& [line, jobs] : lanes_.at(job.record.user)->lines) position += jobs.count_before(&job);
  return position;
}

}  // namespace bulkhead::policy
