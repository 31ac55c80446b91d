#include "core/policy/cycles.hpp"

#include <deque>
#include <unordered_map>
#include <unordered_set>

namespace bulkhead::policy {
namespace {

enum class Direction { to_prerequisites, to_dependents };
using Jobs = std::unordered_set<const Job*>;

// Breadth first, so that it finds the shortest way.
class Search {
 public:
  Search(Direction direction, const Jobs& starts, const Jobs& goals, std::size_t budget)
      : direction_(direction), goals_(goals), budget_(budget) {
    for (const Job* start : starts) reach(nullptr, start, false);
    for (; !frontier_.empty() && goes_on(); frontier_.pop_front()) expand(*frontier_.front());
  }

  [[nodiscard]] bool is_conclusive() const { return found_ != nullptr || budget_ > 0; }

  // From an awaited job to the waiter. Empty if there is no way.
  [[nodiscard]] std::vector<Cycle::Link> way() const {
    std::vector<Cycle::Link> links;
    bool by_after = false;
    for (const Job* job = found_; job != nullptr; job = steps_.at(job).from) {
      const bool came_by_after = steps_.at(job).by_after;
      links.push_back({job->id(), direction_ == Direction::to_prerequisites ? came_by_after : by_after});
      by_after = came_by_after;
    }
    if (direction_ == Direction::to_prerequisites) std::ranges::reverse(links);
    return links;
  }

 private:
  struct Step {
    const Job* from;
    bool by_after;
  };

  [[nodiscard]] bool goes_on() const { return found_ == nullptr && budget_ > 0; }

  // Whether the search goes on.
  bool reach(const Job* from, const Job* job, bool by_after) {
    if (!goes_on()) return false;
    --budget_;
    if (job == nullptr || job->is_finished() || !steps_.try_emplace(job, Step{from, by_after}).second) return true;
    frontier_.push_back(job);
    if (goals_.contains(job)) found_ = job;
    return true;
  }

  void reach_all(const Job& from, const JobSet& jobs, bool by_after) {
    for (const Job* job : jobs) {
      if (!reach(&from, job, by_after)) return;
    }
  }

  void expand(const Job& job) {
    if (direction_ == Direction::to_prerequisites) {
      reach_all(job, job.relations->after, true);
      for (const Wait* wait : job.relations->waits) reach_all(job, wait->pending, false);
      return;
    }
    reach_all(job, job.relations->dependents, true);
    if (job.owner != nullptr) reach(&job, job.owner->parent, false);
    for (const Wait* wait : job.relations->watchers) reach(&job, wait->parent, false);
  }

  Direction direction_;
  const Jobs& goals_;
  std::size_t budget_;
  std::unordered_map<const Job*, Step> steps_;
  std::deque<const Job*> frontier_;
  const Job* found_ = nullptr;
};

}  // namespace

std::optional<Cycle> find_cycle(const Job& waiter, std::span<Job* const> awaited) {
  const Jobs waiters{&waiter};
  const Jobs prerequisites(awaited.begin(), awaited.end());
  const auto cycle_from = [&](const Search& search) {
    Cycle cycle{waiter.id(), search.way()};
    return cycle.links.empty() ? std::nullopt : std::optional(std::move(cycle));
  };
  for (std::size_t budget = 64;; budget *= 4) {
    const Search upwards(Direction::to_dependents, waiters, prerequisites, budget);
    if (upwards.is_conclusive()) return cycle_from(upwards);
    const Search downwards(Direction::to_prerequisites, prerequisites, waiters, budget);
    if (downwards.is_conclusive()) return cycle_from(downwards);
  }
}

}  // namespace bulkhead::policy
