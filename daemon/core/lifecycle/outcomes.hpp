#pragma once

#include "core/lifecycle/request_table.hpp"

namespace bulkhead::lifecycle {

// Takes each job from its end to the store, to those who wait for it, and out of memory. It is the second half of
// promise 5: nobody is told an outcome that a crash could change, and the keeper's copy is the last to go.
class Outcomes {
 public:
  Outcomes(Core& core, RequestTable& requests) : core_(core), requests_(requests) {}

  void finish(Job& job, policy::Finished finished);
  void leave_behind(const Job& job, policy::LeftBehind left);
  void note_waiters_released(Job& job);

  // Gives the owner of a job that has ended its result.
  void deliver(Request& request, Job& job);

  // As `deliver`, for a job that is not in the table.
  void deliver(Request& request, Deliver result);

  // Gives a watcher the result of a job that has ended, as soon as that is final.
  void tell_when_final(Request& request, Job& job);

  void end_delivery(JobId id, bool has_arrived);
  void on(const Recorded& event);
  void follow_store();

  // Takes a job that has ended as far as it can go.
  void carry_on(Job& job);

  // A job may have thousands of watchers. Beyond the first few, they are told a few in each round.
  void tell_more_watchers();
  [[nodiscard]] bool has_watchers_to_tell() const { return !to_tell_.empty(); }

 private:
  void record(Job& job, Record::Urgency urgency);
  [[nodiscard]] bool is_final(const Job& job) const;
  void make_final(Job& job);
  void tell(RequestId watcher, const Report& report);
  void judge_congestion();

  Core& core_;
  RequestTable& requests_;
  std::set<JobId> unrecorded_;  // Those whose record is insisted on.
  std::deque<std::pair<RequestId, Report>> to_tell_;
};

}  // namespace bulkhead::lifecycle
