// The keeper and its processes, with what its protocol promises and no more.
#pragma once

#include "oracle.hpp"
#include "timeline.hpp"

namespace bulkhead::simulation {

class Keeper {
 public:
  struct Launch {
    WorkId work = 0;
    Note note;
    std::optional<Duration> timeout;
    bool is_tethered = false;
    bool has_line = false;  // It is an item, and waits in its batch's line if it has no slot.
  };

  // What processes do with the daemon.
  struct Hooks {
    // The process may start requests. Whether it has; it then waits for `go_on`.
    std::function<bool(JobId job, WorkId work)> make_requests;
    std::function<void(JobId job)> on_exit;
  };

  struct Welcome {
    std::map<JobId, lifecycle::KeptJob> kept;
    std::vector<lifecycle::Began> begun;
    lifecycle::KeeperReady ready;
  };

  Keeper(Timeline& time, Oracle& oracle, Hooks hooks) : time_(time), oracle_(oracle), hooks_(std::move(hooks)) {}

  Welcome connect(std::function<void(lifecycle::Event)> tell);
  void disconnect();

  // Both cut the link.
  void crash();
  void stop_in_good_order();

  // Without a link these do nothing.
  void launch(Launch launch);
  void stop(JobId job, const Ending& ending);
  void recall(JobId job);
  void acknowledge(JobId job);

  // Runs `task` when all that was sent has arrived, unless the link is cut first.
  void after_flush(Task task) { orders_.send(std::move(task)); }

  void go_on(JobId job, bool has_slot = true);

  [[nodiscard]] bool is_connected() const { return tell_ != nullptr; }
  [[nodiscard]] bool runs(JobId job) const { return processes_.contains(job); }
  [[nodiscard]] bool holds_nothing() const { return processes_.empty() && results_.empty(); }

 private:
  struct Process {
    Launch launch;
    std::uint64_t serial = 0;
    Instant started;
    unsigned moves = 0;
    std::optional<Ending> verdict = {};
  };

  struct Result {
    Note note;
    Ending ending;
  };

  void start(const Launch& launch);
  void give_back(JobId job);
  void give_back_line(JobId batch);
  void later(JobId job, Duration delay, std::function<void(Process&)> act);
  void move(Process& process);
  void condemn(Process& process, const Ending& ending);
  void exit(JobId job, Ending ending);

  Timeline& time_;
  Oracle& oracle_;
  Hooks hooks_;
  std::function<void(lifecycle::Event)> tell_;
  Wire orders_{time_};
  Wire reports_{time_};
  lifecycle::LineageId lineage_ = 1;
  WallTime since_ = time_.wall();
  std::map<JobId, Process> processes_;
  std::map<JobId, Launch> in_line_;
  std::map<JobId, Result> results_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace bulkhead::simulation
