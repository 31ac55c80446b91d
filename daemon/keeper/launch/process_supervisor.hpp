#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "common/base/round_robin.hpp"
#include "keeper/in_place/move_in.hpp"
#include "keeper/launch/cgroup_cache.hpp"
#include "keeper/launch/launcher.hpp"
#include "keeper/launch/process_tree.hpp"
#include "keeper/launch/spawners.hpp"

namespace bulkhead::keeper {

// Process trees, from the launch of the first process until the last is gone: deadlines, signals and reaping.
//
// The keeper is a subreaper, so orphans of a tree become its children, and it hears of each that dies. A child's pid
// cannot be reused before it is reaped, so until then a first process and its group are signalled by number. All others
// are signalled as members of their slot.
class ProcessSupervisor {
 public:
  using Handle = std::uint64_t;  // The number of the tree's slot. It is the tree's until its end is told.
  using OnStart = std::function<void(Result<Handle>)>;
  using OnEnd = ProcessTree::OnEnd;
  using OnLinger = std::function<void(Handle, const std::string& remark)>;

  struct Order {
    std::string pool;
    isolation::SpawnSpec spawn;
    std::optional<Duration> timeout = {};
    Duration kill_grace = {};
    std::optional<Duration> linger = {};
    bool measure_memory = false;
  };

  ProcessSupervisor(event::Loop& loop, isolation::Spawner::Parts spawner, isolation::KeeperTag tag, OnLinger on_linger);

  // Unless it fails here, `on_start` is called later, in the midst of other work.
  Result<> launch(const Order& order, OnStart on_start, OnEnd on_end);

  // For a process that its client has made. Any number may be under way. `on_start` is called from the loop.
  Result<> take_in(const Order& order, const isolation::Applicant& applicant, OnStart on_start, OnEnd on_end);

  // Whether the pool's CPUs have yet to bring its latest children as far as exec. More would start no sooner, and a
  // crowd of them, waiting for a CPU with the kernel's locks in their hands, stalls the jobs of other pools.
  [[nodiscard]] bool is_behind(const std::string& pool);
  [[nodiscard]] unsigned cpus_of(const std::string& pool) const;

  // Calls `on_start` for the children that exist by now.
  void notice_children() { spawners_.notice_children(); }

  // Before a reload, which may remove the cgroups that they live in.
  void retire_spawners() { spawners_.retire(); }

  void signal(Handle handle, int signal);

  // SIGTERM now and SIGKILL after the grace. The tree ends with `ending`, unless its work was done already.
  void stop(Handle handle, const Ending& ending, bool at_once);

  // Stops the tree as `timed_out` at that time, unless it has an earlier deadline.
  void end_by(Handle handle, Instant deadline);

  // After a reload: forgets the slots of cgroups that are gone, and moves jobs that only affinity confines.
  void adopt(isolation::PoolCgroups pool_cgroups);
  [[nodiscard]] const isolation::PoolCgroups& pool_cgroups() const { return pool_cgroups_; }
  [[nodiscard]] std::shared_ptr<Agenda> agenda_of(const std::string& pool);

  [[nodiscard]] std::optional<Handle> tree_of(pid_t pid);
  [[nodiscard]] const ProcessTree& tree(Handle handle) const { return trees_.at(handle); }

  // Of reaped children. It is all that is known of a cgroup without cgroups.
  [[nodiscard]] Duration reaped_cpu_time(const std::string& cgroup) { return reaped_cpu_time_[cgroup]; }

  // Returns when the slots that are being killed or removed are dealt with. It also ends the spawners.
  void finish_chores();

  [[nodiscard]] saved::Supervisor save() const;
  // After `adopt`: first each tree, and then the rest.
  Handle restore(const saved::ProcessTree& saved, const std::string& pool, OnEnd on_end);
  void restore(const saved::Supervisor& saved);

 private:
  using Tree = ProcessTree;
  using Stage = ProcessTree::Stage;

  // supervised_in_place.cpp
  void host(Tree& tree, os::SharedFd socket, os::SharedFd pidfd, const os::ProcessStatus& process);
  [[nodiscard]] std::optional<Handle> marked_tree_of(pid_t pid) const;

  Result<std::shared_ptr<Tree>> plan_tree(const Order& order, OnEnd on_end);
  Tree& enrol(Tree tree);
  void note_leader(const Tree& tree);
  void follow_pool_cgroup(Tree& tree);
  static void set_timeout(Tree& tree, Duration timeout, Instant since);
  void on_deadline(Tree& tree);
  void send(const Tree& tree, std::vector<int> signals, bool to_all);
  void terminate(Tree& tree);
  void kill(Tree& tree);
  void take_reports();
  void reap();
  void reap_by_turns(std::vector<Handle>& changed_trees);
  std::optional<Handle> reap_child(pid_t pid);
  void inspect(Tree& tree);
  void survey(Tree& tree);
  void review(Tree& tree, const Processes& processes);
  void finish(Tree& tree);
  [[nodiscard]] Ending ending_of(const Tree& tree) const;

  event::Loop& loop_;
  OnLinger on_linger_;
  isolation::Spawners spawners_;
  isolation::Launcher launcher_;
  std::uint64_t launches_ = 0;
  isolation::PoolCgroups pool_cgroups_;
  std::map<std::string, std::shared_ptr<Agenda>> agendas_;
  std::unordered_map<Handle, Tree> trees_;
  std::unordered_map<pid_t, Handle> leaders_;
  bool has_reaping_backlog_ = false;  // More children have exited than one turn reaps.
  RoundRobin<Handle> reaping_turns_;
  std::optional<std::string> cgroup_root_;

  std::map<std::string, Duration> reaped_cpu_time_;
  os::Background chores_{"chores"};  // Each pool has a lane on these three.
  os::Background surveys_{"surveys"};
  os::Background moves_{"moves"};
  CgroupCache cgroup_cache_{loop_, chores_};
  event::SignalWatch child_watch_;
  event::Timer reap_timer_;
};

}  // namespace bulkhead::keeper
