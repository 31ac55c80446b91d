// What is known of one tree of processes, and the ending that follows from it. ProcessSupervisor drives it.
#pragma once

#include "keeper/cgroups/job_cgroup.hpp"
#include "keeper/in_place/client_child.hpp"
#include "keeper/launch/agenda.hpp"
#include "keeper/launch/launch_failure.hpp"
#include "keeper/launch/linger.hpp"

namespace bulkhead::keeper {

struct ProcessTree {
  enum class Stage { running, terminating, killed };
  using OnEnd = std::function<void(const Ending&, const Usage&)>;

  std::shared_ptr<const isolation::PoolCgroup> pool_cgroup;
  isolation::JobCgroup slot;
  pid_t leader = 0;
  Duration kill_grace{};
  OnEnd on_end;
  isolation::LaunchNames names;
  std::optional<Duration> longest_linger;

  Stage stage = Stage::running;
  std::optional<Ending> verdict;
  std::optional<Ending> interruption;  // A timeout or a cancel that has come after its first process had exited.
  std::shared_ptr<Linger> linger;      // Once its first process has exited and others have not.
  bool is_being_surveyed = false;
  bool has_reported = false;  // Its first process got as far as exec, or gave up.
  std::optional<Ending> launch_failure;
  std::optional<int> wait_status;
  Duration timeout{};
  std::unique_ptr<Alarm> deadline;
  std::unique_ptr<Alarm> inspection;
  Duration inspection_delay{};
  std::unique_ptr<ClientChild> client_child;  // If it runs in place.

  [[nodiscard]] const std::string& pool() const { return pool_cgroup->spec.name; }
  [[nodiscard]] Linger::Terms linger_terms() const {
    return {client_child ? client_child->session() : leader, longest_linger, kill_grace};
  }

  // Its first process is our child and has not been reaped, so its number and its group's are still its own.
  [[nodiscard]] bool holds_leader() const { return !client_child && !wait_status; }

  // Once its first process is reaped. Nothing if it ran out of memory, which takes its pool's other jobs to explain.
  [[nodiscard]] std::optional<Ending> ending() const;

  [[nodiscard]] saved::ProcessTree save() const;
  // Without its cgroup, its alarms, its `client_child` and `on_end`.
  static ProcessTree restore(const saved::ProcessTree& saved);
};

Ending ending_for(int wait_status);

// `neighbours` are the trees of its pool.
Ending explain_out_of_memory(const ProcessTree& tree, const std::vector<const ProcessTree*>& neighbours);

}  // namespace bulkhead::keeper
