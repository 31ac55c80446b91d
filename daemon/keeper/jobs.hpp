#pragma once

#include <map>
#include <set>

#include "common/base/round_robin.hpp"
#include "keeper/launch/process_supervisor.hpp"
#include "keeper/lines.hpp"
#include "keeper/output/output_reader.hpp"
#include "keeper/output/results.hpp"
#include "keeper/streams.hpp"

namespace bulkhead::keeper {

// The jobs that have not ended: each a process tree, and whatever carries its output.
//
// Pools take turns to start their jobs. Signals and stops wait for their pool's turn too, and for
// their job's first process.
class Jobs {
 public:
  struct End {
    HeldResult result;
    RequestId request = 0;  // That of its launch, if the present daemon sent it.
    bool tethered = false;
    bool can_wait = false;  // Its batch has a line that will last for a while.
  };

  struct Callbacks {
    std::function<void(End)> on_end;
    std::function<void(JobId)> on_returned;
    std::function<void(Lingering)> on_linger;
  };

  Jobs(event::Loop& loop, isolation::Spawner::Parts spawner, isolation::KeeperTag tag, Callbacks callbacks);

  void set_pool_cgroups(isolation::PoolCgroups pool_cgroups);

  // A launch that fails ends as `not_started`.
  void launch(Launch order, const os::SharedFds& fds, RequestId request);
  void command(const Signal& signal) { enqueue(signal.id, signal); }
  void command(const Stop& stop) { enqueue(stop.id, stop); }
  void recall(JobId id);
  void stop_all(const Ending& ending);
  void lose_daemon();

  [[nodiscard]] std::size_t size() const { return jobs_.size(); }
  [[nodiscard]] std::size_t bytes_of_notes() const { return bytes_of_notes_; }
  [[nodiscard]] std::vector<Running> untethered() const;
  [[nodiscard]] std::optional<JobId> job_of(pid_t pid);

  // Returns the work of sampling, which reads many files and belongs on another thread.
  [[nodiscard]] std::function<Measured()> prepare_measurement(bool all);

  void retire_spawners() { supervisor_.retire_spawners(); }
  void finish_chores() { supervisor_.finish_chores(); }

  // No launch, signal or stop is waiting. Only then does `save` miss nothing.
  [[nodiscard]] bool is_settled() const;
  // Blocks. What is saved stays true for as long as the pauses are kept, and the loop does not turn.
  [[nodiscard]] std::vector<OutputReader::Pause> save(saved::Keeper& state);
  // After `set_pool_cgroups`.
  void restore(const saved::Keeper& state);

 private:
  using Command = std::variant<Signal, Stop>;
  using Handle = ProcessSupervisor::Handle;

  struct Unstarted {
    Launch order;
    PassedFds passed;
    os::SharedFd to_writer;
  };

  struct Job {
    HeldResult result;
    RequestId request = 0;
    Instant started;
    std::string cgroup;
    bool tethered = false;
    std::unique_ptr<Unstarted> unstarted;  // Until its first process exists, or never will.
    bool is_starting = false;              // A spawner has been asked for it, or it is being moved in.
    std::vector<Command> commands;
    std::unique_ptr<Alarm> commands_due;
    std::optional<Handle> tree;
    std::optional<Handle> file_writer;
    std::optional<std::string> writer_failure;
    std::shared_ptr<Capture> capture;
    std::shared_ptr<OutputReader> reader;
    std::optional<JobId> batch;

    [[nodiscard]] bool is_in_line() const { return batch && !result.ended.slot; }
    [[nodiscard]] const Stop* first_stop() const;
  };

  void start_soon();
  void start_next();
  void start(Job& job);
  [[nodiscard]] bool awaits_writer(const Job& job) const;
  Result<> start_file_writer(Job& job);
  Result<> start_process(Job& job);
  Result<> move_in(Job& job);
  void note_start(Job& job, Handle tree);
  void limit_writer(const Job& job, Instant stopped_at);
  ProcessSupervisor::OnStart after_fork(Job& job, std::function<void(Handle)> on_success);
  void give_up(Job& job, const Ending& ending);
  void read_output(Job& job, std::shared_ptr<Capture> capture);

  // jobs_ahead.cpp
  void return_line(JobId batch);
  void return_all_lines();
  Job* pass_slot_on(Job& job);

  void enqueue(JobId id, Command command);
  void obey_commands(Job& job);

  ProcessSupervisor::OnEnd on_tree_end(Job& job);
  ProcessSupervisor::OnEnd on_writer_end(Job& job);
  void wind_up(Job& job);
  void take_output(Job& job);

  event::Loop& loop_;
  Callbacks callbacks_;
  std::map<JobId, Job> jobs_;
  ProcessSupervisor supervisor_;
  std::size_t bytes_of_notes_ = 0;
  std::unordered_map<Handle, JobId> owners_;

  Lines lines_;
  RoundRobin<JobId> turns_;  // By cgroup. A job that was stopped meanwhile is skipped.
  bool will_start_next_ = false;
  Instant paused_until_;
  event::Timer turn_timer_;

  std::map<std::string, std::shared_ptr<OutputReader>> readers_;  // By their CPUs.
  std::set<std::string> cgroups_with_ends_;  // Cgroups in which a job has ended since the last sample.
};

}  // namespace bulkhead::keeper
