#pragma once

#include "core/policy/pool.hpp"

namespace bulkhead::policy {

// Which pools have work, and whose turn it is. A pool gets a few steps in a round. If those are not enough, it is
// postponed: it goes on with its next event, or when everything else has had its turn. That is promise 2: no backlog
// makes a round long.
class Agenda {
 public:
  static constexpr unsigned kStepsInARound = 16;

  void add(Pool& pool);
  void wake_at(Pool& pool, Instant when);

  // Adds the pools whose time to wake has come.
  void ring(Instant now);

  void begin_round() { ++round_; }

  // Takes a pool off the agenda. Until `close` it cannot get on it again.
  [[nodiscard]] Pool* open_next();
  void close(Pool& pool);

  [[nodiscard]] bool has_steps(Pool& pool) const;
  static void count_step(Pool& pool) { --pool.steps_left_; }

  // In place of `close`, for a pool that has work left.
  void postpone(Pool& pool);
  void take_up_postponed();

  [[nodiscard]] bool has_postponed() const { return !postponed_.empty(); }
  [[nodiscard]] Instant deadline() const { return wakes_.empty() ? kNever : wakes_.begin()->first; }

 private:
  struct EarliestFirst {
    bool operator()(const std::pair<Instant, Pool*>& left, const std::pair<Instant, Pool*>& right) const {
      return std::tie(left.first, left.second->name()) < std::tie(right.first, right.second->name());
    }
  };

  std::uint64_t round_ = 1;
  std::deque<Pool*> listed_;
  std::vector<Pool*> postponed_;
  std::set<std::pair<Instant, Pool*>, EarliestFirst> wakes_;
};

}  // namespace bulkhead::policy
