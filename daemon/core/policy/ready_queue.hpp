#pragma once

#include <functional>
#include <list>
#include <map>
#include <span>
#include <unordered_map>

#include "common/base/sorted_list.hpp"
#include "core/policy/job.hpp"

namespace bulkhead::policy {

// The jobs of one pool that want to start, and the one place that orders them:
//
// 1. The user who holds the least goes first, and users who hold the same take turns.
// 2. Among one user's jobs: priority, then requests with a deadline that have begun, then arrival.
// 3. Latency-sensitive jobs that arrived during overload go before the other latency-sensitive ones, the newest first.
//
// The lists are sorted, so whatever this order reads of a job, and whether the job is needed, may change only through
// `change` or while the job is taken out.
class ReadyQueue {
 public:
  explicit ReadyQueue(std::function<double(Uid)> share_of) : share_of_(std::move(share_of)) {}

  void insert(Job& job);
  void erase(Job& job);

  // Applies a change to a job that may be here. Its user keeps their turn.
  template <class Change>
  void change(Job& job, Change apply) {
    if (job.phase != Phase::ready) return apply();
    Lane& lane = *lanes_.at(job.record.user);
    lane.take(job);
    apply();
    lane.lines[Line::of(job)].insert(&job);
  }

  [[nodiscard]] bool empty() const { return turns_.empty(); }

  // The job whose turn it is, of those that are needed or, with `roots_too`, of all.
  [[nodiscard]] Job* next(bool roots_too) const;

  // That job, and then those that might pass it, in order: each user's first for each kind of claim. Claims are of one
  // kind if they name the same things, whatever the amounts.
  [[nodiscard]] std::vector<Job*> contenders(bool roots_too) const;

  // The next of the same user and kind that claims other amounts.
  [[nodiscard]] Job* next_unlike(const Job& job) const;

  // The needed jobs that claim more than slots.
  [[nodiscard]] std::vector<Job*> needed_claimants() const;

  // Sends the user to the back of the round.
  void pass_turn(Uid user);

  // The user stays first until further notice, though the others come to hold less while room is saved for a claim.
  void save_for(Uid user) { saving_for_ = user; }
  void stop_saving_for(Uid user);

  // Counts from 1 among the user's own jobs.
  [[nodiscard]] std::size_t position_of(const Job& job) const;
  [[nodiscard]] std::size_t users() const { return turns_.size(); }

 private:
  struct GoesFirst {
    bool operator()(const Job* left, const Job* right) const;
  };

  using List = SortedList<Job*, GoesFirst>;

  // Latency-sensitive jobs are apart, since they pass only each other.
  struct Line {
    bool is_latency_sensitive = false;
    bool is_needed = false;
    std::string kind;  // Empty for slots alone.

    static Line of(const Job& job);
    bool operator<(const Line& other) const {
      if (kind != other.kind) return kind < other.kind;
      return std::pair(is_latency_sensitive, is_needed) < std::pair(other.is_latency_sensitive, other.is_needed);
    }
  };

  struct Lane {
    Uid user = 0;
    std::map<Line, List> lines;
    std::size_t size = 0;

    void take(Job& job);

    // It leaves out the lines that begin with one of `passed`.
    [[nodiscard]] Job* next(bool roots_too, std::span<Job* const> passed = {}) const;
  };

  // Lower goes first.
  [[nodiscard]] double standing_of(const Lane& lane) const;

  std::function<double(Uid)> share_of_;
  std::list<Lane> turns_;
  std::list<Lane> empty_lanes_;
  std::unordered_map<Uid, std::list<Lane>::iterator> lanes_;
  std::optional<Uid> saving_for_;
};

}  // namespace bulkhead::policy
