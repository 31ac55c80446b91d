#pragma once

#include "core/lifecycle/request_table.hpp"

namespace bulkhead::lifecycle {

// Takes each attempt from its slot to its end. It is the first half of promise 5: an attempt is launched at most once,
// whoever crashes when.
class Attempts {
 public:
  explicit Attempts(Core& core) : core_(core) {}

  // From the scheduler.
  void start(Job& job);
  void hand_ahead(Job& job);
  void stop(Job& job, const Ending& ending);
  void back_off(Job& job);

  void on(const StartCommitted& event);
  void on(const StopSaved& event);
  void on(const StreamsCame& event);
  void on(const ReturnLease& event);
  void on(Exited event);
  void on(Lingers event);
  void on(const Began& event);
  void on(const Declined& event);
  void on(const NotLaunched& event);
  void on(KeeperReady event);

  // Goes on with a job that has a slot, or with all, once what they waited for is there.
  void proceed(Job& job);
  void proceed_with_all();

  // The only way from one state to the next, until the job has ended.
  void set_state(Job& job, Attempt state);

  void ring_alarms();
  [[nodiscard]] Instant deadline() const { return deadlines_.empty() ? kNever : deadlines_.begin()->first; }

  // Those that are launched, or are about to be.
  [[nodiscard]] std::size_t under_way() const { return under_way_; }

 private:
  void count(Job& job, int change);
  void note_start(Job& job);
  void launch(Job& job, std::shared_ptr<const Program> stored);
  void grant_lease(Job& job);
  void end_lease(Job& job, Ending ending);
  void take_back(Job& job);
  void drop(Job& job, std::optional<Ending> ending);
  void reconcile(Job& job, bool is_running);

  Core& core_;
  LineageId lineage_ = 0;
  policy::JobSet granted_;
  policy::JobSet with_keeper_;
  std::set<std::pair<Instant, JobId>> deadlines_;
  std::size_t under_way_ = 0;
};

}  // namespace bulkhead::lifecycle
