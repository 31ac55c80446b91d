#pragma once

#include <map>
#include <set>

#include "common/event/loop.hpp"
#include "common/protocol/keeper_protocol.hpp"
#include "common/protocol/keeper_state.hpp"

namespace bulkhead::keeper {

// Deadlines that users name and put off. One that runs out ends the jobs that were launched under it, and is forgotten.
// They are kept here so that they hold while no daemon runs.
class Watchdogs {
 public:
  Watchdogs(event::Loop& loop, std::function<void(JobId)> end_job) : loop_(loop), end_job_(std::move(end_job)) {}

  void set(const SetWatchdog& order);

  // False if the watchdog has run out or was never set. Then the job must not start.
  [[nodiscard]] bool watch(Uid user, const std::string& name, JobId job);

  [[nodiscard]] std::optional<saved::Watchdogs> save() const;
  void restore(const saved::Watchdogs& saved);

 private:
  struct Watchdog {
    Instant until;
    std::unique_ptr<event::Timer> timer;
    std::set<JobId> jobs;
  };

  void run_out(Uid user, const std::string& name);

  event::Loop& loop_;
  std::function<void(JobId)> end_job_;
  std::map<Uid, std::map<std::string, Watchdog>> by_user_;
};

}  // namespace bulkhead::keeper
