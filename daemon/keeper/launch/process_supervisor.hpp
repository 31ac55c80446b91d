#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "event/loop.hpp"
#include "keeper/launch/cgroup_cache.hpp"
#include "keeper/launch/launch_failure.hpp"
#include "keeper/launch/launcher.hpp"
#include "keeper/launch/linger.hpp"

namespace bulkhead::keeper {

// Process trees, from the launch of the first process until the last is gone: deadlines, signals and reaping.
//
// The keeper is a subreaper, so orphans of a tree become its children, and it hears of each that dies. A child's pid
// cannot be reused before it is reaped, so until then a first process and its group are signalled by number. All others
// are signalled as members of their slot.
class ProcessSupervisor {
 public:
  using Handle = std::uint64_t;  // The number of the tree's slot. It is the tree's until its end is told.

  struct Order {
    std::shared_ptr<const isolation::PoolCgroup> site;
    const Words& argv;
    const ExecContext& surroundings;
    std::array<int, 3> stdio;
    int folder = -1;
    std::string output_file = {};
    bool keep_earlier_output = false;
    std::optional<Duration> timeout = {};
    Duration kill_grace = {};
    std::optional<Duration> linger = {};
    bool measure_memory = false;
  };

  using OnEnd = std::function<void(const Ending&, const Usage&)>;

  ProcessSupervisor(event::Loop& loop, isolation::Launcher launcher);

  Result<Handle> launch(const Order& order, OnEnd on_end);
  void signal(Handle handle, int signal);

  // SIGTERM now and SIGKILL after the grace. The tree ends with `ending`, unless its work was done already.
  void stop(Handle handle, const Ending& ending, bool at_once);
  void set_timeout(Handle handle, Duration timeout);

  // After a reload: forgets the slots of compartments that are gone, and moves jobs that only affinity confines.
  void adopt(const isolation::PoolCgroups& sites);

  [[nodiscard]] std::optional<Handle> tree_of(pid_t pid) const;
  [[nodiscard]] const isolation::JobCgroup& slot_of(Handle handle) const { return trees_.at(handle).slot; }

  // Of reaped children. It is all that is known of a compartment without cgroups.
  [[nodiscard]] Duration reaped_cpu_time(const std::string& compartment) { return reaped_cpu_time_[compartment]; }

  // Returns when the slots that are being killed or removed are dealt with.
  void finish_chores();

 private:
  enum class Stage { running, terminating, killed };

  struct Tree {
    std::shared_ptr<const isolation::PoolCgroup> site;
    isolation::JobCgroup slot;

    pid_t leader = 0;
    Duration kill_grace{};
    OnEnd on_end;
    isolation::LaunchNames names;
    std::optional<Duration> longest_linger;
    Stage stage = Stage::running;
    std::optional<Ending> verdict;
    Linger::Circumstances circumstances;
    std::shared_ptr<Linger> linger;  // Once its first process has exited and others have not.
    bool is_being_surveyed = false;
    std::optional<spawner::Report> report;
    std::optional<int> wait_status;
    Duration timeout{};
    std::unique_ptr<event::Timer> deadline;
    std::unique_ptr<event::Timer> inspection;
    Duration inspection_delay{};
  };

  void set_deadline(Tree& tree, Duration delay);
  void on_deadline(Tree& tree);
  void send(const Tree& tree, std::vector<int> signals, bool to_all);
  void terminate(Tree& tree);
  void kill(Tree& tree);
  void take_reports();
  void reap();
  void inspect(Tree& tree);
  void survey(Tree& tree);
  void review(Tree& tree, const Processes& processes);
  void inspect_after(Tree& tree, Duration delay);
  void finish(Tree& tree);
  [[nodiscard]] static bool leader_has_exited(const Tree& tree);
  [[nodiscard]] Ending ending_of(const Tree& tree) const;
  [[nodiscard]] Ending out_of_memory(const Tree& tree) const;

  event::Loop& loop_;
  isolation::Launcher launcher_;
  std::unordered_map<Handle, Tree> trees_;
  std::unordered_map<pid_t, Handle> leaders_;
  std::optional<std::string> cgroup_root_;

  std::map<std::string, Duration> reaped_cpu_time_;
  os::Background chores_{"chores"};
  os::Background surveys_{"surveys"};
  CgroupCache cgroup_cache_{loop_, chores_};
  event::SignalWatch child_watch_;
};

}  // namespace bulkhead::keeper
