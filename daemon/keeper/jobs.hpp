#pragma once

#include <map>
#include <set>

#include "keeper/launch/process_supervisor.hpp"
#include "keeper/output/output_reader.hpp"
#include "protocol/keeper_protocol.hpp"

namespace bulkhead::keeper {

// The jobs that are running: each a process tree, and whatever carries its output.
class Jobs {
 public:
  using OnEnd = std::function<void(Ended ended, bool tethered)>;

  Jobs(event::Loop& loop, isolation::Launcher launcher, OnEnd on_end)
      : loop_(loop), supervisor_(loop, std::move(launcher)), on_end_(std::move(on_end)) {}

  void set_sites(isolation::PoolCgroups sites);

  // A launch that fails ends as `not_started`.
  void launch(const Launch& order, const os::SharedFds& fds);
  void signal(JobId id, int signal);
  void stop(JobId id, const Ending& ending, bool at_once);
  void stop_all(const Ending& ending);
  void kill_tethered();

  [[nodiscard]] bool empty() const { return jobs_.empty(); }
  [[nodiscard]] std::vector<Running> untethered() const;
  [[nodiscard]] std::optional<JobId> job_of(pid_t pid) const;

  // Returns the work of sampling, which reads many files and belongs on another thread.
  [[nodiscard]] std::function<Measured()> prepare_measurement(bool all);

  void finish_chores() { supervisor_.finish_chores(); }

 private:
  struct Job {
    Ended ended;
    Instant started;
    std::string compartment;
    bool tethered = false;
    std::optional<ProcessSupervisor::Handle> tree;
    std::optional<ProcessSupervisor::Handle> scribe;
    std::optional<std::string> scribe_failure;
    std::shared_ptr<Capture> capture;
    std::shared_ptr<OutputReader> pump;
  };

  Result<> start(Job& job, const Launch& order, const os::SharedFds& fds);
  Result<std::array<os::SharedFd, 3>> open_stdio(Job& job, const Launch& order, const os::SharedFds& fds,
                                                 const std::shared_ptr<const isolation::PoolCgroup>& site);
  Result<os::SharedFd> open_tap(Job& job, const Launch& order);
  Result<os::SharedFd> start_scribe(Job& job, const Launch& order,
                                    const std::shared_ptr<const isolation::PoolCgroup>& site);
  void wind_up(Job& job);
  void take_output(Job& job);

  event::Loop& loop_;
  ProcessSupervisor supervisor_;
  OnEnd on_end_;
  isolation::PoolCgroups sites_;
  std::map<JobId, Job> jobs_;
  std::unordered_map<ProcessSupervisor::Handle, JobId> owners_;
  std::map<std::string, std::shared_ptr<OutputReader>> pumps_;  // By their CPUs.
  std::set<std::string> stirred_;  // Compartments in which a job has ended since the last sample.
};

}  // namespace bulkhead::keeper
