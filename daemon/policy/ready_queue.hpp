#pragma once

#include <list>
#include <unordered_map>

#include "base/sorted_list.hpp"
#include "policy/job.hpp"

namespace bulkhead::policy {

// The jobs of one pool that want a slot, and the one place that orders them: users in turn, then priority, then
// requests with a deadline that have begun, then arrival. Hurried jobs that came while their queue stood go before the
// other hurried ones, the newest first. A job must be taken out while any of that, or whether it is needed, changes.
class ReadyQueue {
 public:
  void insert(Job& job);
  void erase(Job& job);

  [[nodiscard]] bool empty() const { return turns_.empty(); }

  // The job whose turn it is, of those that are needed or, with `roots_too`, of all.
  [[nodiscard]] Job* next(bool roots_too) const;

  // Sends the user to the back of the round.
  void pass_turn(Uid user);

  // Counts from 1 among the user's own jobs.
  [[nodiscard]] std::size_t position_of(const Job& job) const;
  [[nodiscard]] std::size_t users() const { return turns_.size(); }

 private:
  struct GoesFirst {
    bool operator()(const Job* left, const Job* right) const;
  };

  using List = SortedList<Job*, GoesFirst>;

  // Hurried jobs are apart, since they pass only each other.
  struct Line {
    List needed;
    List others;

    [[nodiscard]] Job* next(bool roots_too) const;
  };

  struct Lane {
    Line hurried;
    Line patient;
    std::size_t size = 0;

    List& list_of(const Job& job);
  };

  std::list<Lane> turns_;
  std::list<Lane> empty_lanes_;
  std::unordered_map<Uid, std::list<Lane>::iterator> lanes_;
};

}  // namespace bulkhead::policy
