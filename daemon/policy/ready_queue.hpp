#pragma once

#include <list>
#include <unordered_map>

#include "base/sorted_list.hpp"
#include "policy/job.hpp"

namespace bulkhead::policy {

// The jobs of one pool that want a slot, and the one place that orders them: users in turn, then priority, then
// arrival. A job must be taken out while its priority, its arrival or whether it is needed changes.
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
    bool operator()(const Job* left, const Job* right) const {
      return std::tie(right->record.terms.priority, left->arrived, left->sequence, left->record.id) <
             std::tie(left->record.terms.priority, right->arrived, right->sequence, right->record.id);
    }
  };

  struct Lane {
    SortedList<Job*, GoesFirst> needed;
    SortedList<Job*, GoesFirst> others;

    [[nodiscard]] bool empty() const { return needed.empty() && others.empty(); }
    SortedList<Job*, GoesFirst>& list_of(const Job& job) { return job.is_needed() ? needed : others; }
  };

  std::list<Lane> turns_;
  std::list<Lane> empty_lanes_;
  std::unordered_map<Uid, std::list<Lane>::iterator> lanes_;
};

}  // namespace bulkhead::policy
