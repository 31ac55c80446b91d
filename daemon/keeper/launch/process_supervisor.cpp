#include "keeper/launch/process_supervisor.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <set>

#include "base/text.hpp"
#include "base/units.hpp"
#include "keeper/cgroups/survivors.hpp"
#include "os/file.hpp"
#include "os/process.hpp"
#include "os/signal.hpp"
#include "systemd/log.hpp"

namespace bulkhead::keeper {
namespace {

constexpr Duration kFirstInspection = 100us;
constexpr Duration kSlowestInspection = 200ms;
constexpr Duration kSlowestDeath = 5s;

Duration cpu_time_of(const rusage& usage) {
  return std::chrono::seconds(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         Duration(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

Ending ending_for(int wait_status) {
  return WIFSIGNALED(wait_status) ? Ending::signalled(WTERMSIG(wait_status)) : Ending::exited(WEXITSTATUS(wait_status));
}

// The next child that has exited, which is left unreaped, or 0.
pid_t peek_exited(idtype_t kind, pid_t pid) {
  siginfo_t exited{};
  ::waitid(kind, pid, &exited, WEXITED | WNOHANG | WNOWAIT);
  return exited.si_pid;
}

}  // namespace

ProcessSupervisor::ProcessSupervisor(event::Loop& loop, isolation::Launcher launcher)
    : loop_(loop), launcher_(std::move(launcher)), child_watch_(loop, SIGCHLD, [this] { reap(); }) {}

Result<ProcessSupervisor::Handle> ProcessSupervisor::launch(const Order& order, OnEnd on_end) {
  const isolation::PoolCgroup& site = *order.site;
  const bool own_memory =
      site.groups[isolation::Controller::memory] && (order.measure_memory || site.compartment.limits.limit_memory());
  isolation::JobCgroup slot = TRY(cgroup_cache_.take(site, own_memory));
  auto leader = launcher_.launch({site, slot, order.argv, order.surroundings, order.stdio, order.folder,
                                  order.output_file, order.keep_earlier_output});
  if (!leader) {
    cgroup_cache_.give_back(site, std::move(slot), false);
    return Failure(std::move(leader.error()));
  }

  const Handle handle = slot.number();
  const std::string program = order.argv.joined.substr(0, order.argv.joined.find('\0'));
  leaders_[*leader] = handle;
  Tree& tree = trees_[handle] = {.site = order.site,
                                 .slot = std::move(slot),
                                 .leader = *leader,
                                 .kill_grace = order.kill_grace,
                                 .on_end = std::move(on_end),
                                 .names = {program, order.surroundings.cwd, order.output_file},
                                 .longest_linger = order.linger};
  if (order.timeout) set_timeout(handle, *order.timeout);
  if (tree.slot.legacy_memory()) inspect_after(tree, kSlowestInspection);
  if (trees_.size() % 64 == 0) take_reports();  // Before their pipe is full.
  return handle;
}

bool ProcessSupervisor::leader_has_exited(const Tree& tree) {
  return tree.wait_status || peek_exited(P_PID, tree.leader) != 0;
}

void ProcessSupervisor::signal(Handle handle, int signal) {
  Tree& tree = trees_.at(handle);
  if (signal == SIGSTOP || signal == SIGCONT) tree.circumstances.suspended = signal == SIGSTOP;
  // No process is left whose status could tell that the others were interrupted.
  if (os::ends_a_program(signal) && leader_has_exited(tree)) return stop(handle, Ending::cancelled_by(signal), false);
  // The user signals mean something only to the program that asked for them, and would kill its children.
  if (signal != SIGUSR1 && signal != SIGUSR2) return send(tree, {signal}, false);
  if (!tree.wait_status) ::kill(tree.leader, signal);
}

// To the first process's group or, with `to_all` or once that process is reaped, to every process.
void ProcessSupervisor::send(const Tree& tree, std::vector<int> signals, bool to_all) {
  std::optional<pid_t> signalled_group;
  if (!tree.wait_status) {
    for (const int signal : signals) {
      // A child that has only just been forked has no group of its own yet.
      if (::kill(-tree.leader, signal) != 0) ::kill(tree.leader, signal);
    }
    if (!to_all) return;
    signalled_group = tree.leader;
  }
  chores_.post([slot = tree.slot, leader = tree.leader, signals = std::move(signals), signalled_group] {
    slot.signal_members(leader, signals, signalled_group);
  });
}

void ProcessSupervisor::stop(Handle handle, const Ending& ending, bool at_once) {
  Tree& tree = trees_.at(handle);
  if (tree.stage == Stage::running && !leader_has_exited(tree)) tree.verdict = ending;
  if (at_once) return kill(tree);
  if (tree.verdict) return terminate(tree);
  // Its own status is the true one, unless others still work. The next look at them tells.
  if (!tree.circumstances.interruption) tree.circumstances.interruption = ending;
  inspect_after(tree, 0s);
}

void ProcessSupervisor::set_timeout(Handle handle, Duration timeout) {
  Tree& tree = trees_.at(handle);
  tree.timeout = timeout;
  if (tree.stage == Stage::running) set_deadline(tree, timeout);
}

void ProcessSupervisor::set_deadline(Tree& tree, Duration delay) {
  if (!tree.deadline) tree.deadline = std::make_unique<event::Timer>(loop_, [this, &tree] { on_deadline(tree); });
  tree.deadline->set_after(delay);
}

void ProcessSupervisor::on_deadline(Tree& tree) {
  if (tree.stage == Stage::terminating) return kill(tree);
  if (tree.stage == Stage::killed) {
    // By promise 4 it keeps its slot, but the operator must learn why.
    if (const auto& path = tree.slot.path())
      surveys_.post([path] { isolation::report_survivors({*path}, kSlowestDeath); });
    return;
  }
  stop(tree.slot.number(), Ending::decided(Outcome::timed_out, "timed out after " + format_duration(tree.timeout)),
       false);
}

void ProcessSupervisor::terminate(Tree& tree) {
  if (tree.stage != Stage::running) return;
  tree.stage = Stage::terminating;
  send(tree, {SIGTERM, SIGCONT}, true);  // A stopped process would not act on the first.
  set_deadline(tree, tree.kill_grace);
}

void ProcessSupervisor::kill(Tree& tree) {
  if (tree.stage == Stage::killed) return;
  tree.stage = Stage::killed;
  if (!tree.wait_status) send(tree, {SIGKILL}, false);
  chores_.post([slot = tree.slot, leader = tree.leader] { slot.kill(leader); });
  set_deadline(tree, kSlowestDeath);
}

void ProcessSupervisor::take_reports() {
  for (const spawner::Report& report : launcher_.spawner().reports()) {
    if (const auto leader = leaders_.find(report.pid); leader != leaders_.end())
      trees_.at(leader->second).report = report;
  }
}

void ProcessSupervisor::reap() {
  std::set<Handle> stirred;
  while (const pid_t pid = peek_exited(P_ALL, 0)) {
    const auto leader = leaders_.find(pid);
    const bool is_leader = leader != leaders_.end() && !trees_.at(leader->second).wait_status;
    // Only until an orphan is reaped can its tree be told.
    if (const auto handle = is_leader ? leader->second : tree_of(pid)) stirred.insert(*handle);
    int status = 0;
    rusage usage{};
    ::wait4(pid, &status, 0, &usage);
    if (is_leader) {
      Tree& tree = trees_.at(leader->second);
      tree.wait_status = status;
      reaped_cpu_time_[tree.site->compartment.name] += cpu_time_of(usage);
    } else if (launcher_.spawner().was(pid)) {
      sd::log(sd::Level::warning,
              text("bulkhead-spawner {}; the next job starts another", describe(ending_for(status))));
      launcher_.spawner().stop();
    }
  }
  take_reports();
  for (const Handle handle : stirred) {
    const auto tree = trees_.find(handle);
    if (tree != trees_.end() && tree->second.wait_status) inspect(tree->second);
  }
}

void ProcessSupervisor::inspect(Tree& tree) {
  if (tree.wait_status && tree.slot.is_empty(tree.leader)) return finish(tree);
  // Under cgroup v1 the kernel kills one process, and leaves the rest of the job to us.
  if (tree.slot.legacy_memory() && tree.slot.saw_oom_kill()) kill(tree);
  if (!tree.wait_status) return inspect_after(tree, kSlowestInspection);
  // A cgroup may count a process for a moment after it was reaped, and is slow to announce that it is empty.
  if (tree.inspection_delay > 0s) survey(tree);
  tree.inspection_delay = std::clamp(2 * tree.inspection_delay, kFirstInspection, kSlowestInspection);
  inspect_after(tree, tree.inspection_delay);
}

// Looks at the processes that have outlived the first.
void ProcessSupervisor::survey(Tree& tree) {
  if (tree.stage != Stage::running || tree.is_being_surveyed) return;
  if (!tree.linger) {
    tree.linger =
        std::make_shared<Linger>(Linger::Terms{tree.leader, tree.longest_linger, tree.kill_grace}, clock_now());
  }
  tree.is_being_surveyed = true;
  loop_.offload(
      surveys_,
      [slot = tree.slot, leader = tree.leader] {
        Processes processes;
        for (const pid_t member : slot.members(leader)) {
          if (auto activity = os::activity_of(member)) processes.push_back(std::move(*activity));
        }
        return processes;
      },
      [this, &tree, alive = std::weak_ptr(tree.linger)](const Processes& processes) {
        if (!alive.expired()) review(tree, processes);
      });
}

void ProcessSupervisor::review(Tree& tree, const Processes& processes) {
  tree.is_being_surveyed = false;
  if (tree.stage != Stage::running) return;
  if (processes.empty() && !tree.slot.path()) return finish(tree);  // The group with its number is a stranger's.
  const Linger::Orders orders = tree.linger->review(processes, tree.circumstances, clock_now());
  if (orders.end_all) {
    tree.verdict = orders.verdict;
    return terminate(tree);
  }
  tree.inspection->set_no_later_than(tree.linger->deadline());
  if (orders.terminate.empty() && orders.kill.empty()) return;
  chores_.post([slot = tree.slot, leader = tree.leader, orders] {
    for (const pid_t pid : orders.terminate) slot.signal_member(leader, pid, std::array{SIGTERM, SIGCONT});
    for (const pid_t pid : orders.kill) slot.signal_member(leader, pid, std::array{SIGKILL});
  });
}

void ProcessSupervisor::inspect_after(Tree& tree, Duration delay) {
  if (!tree.inspection) tree.inspection = std::make_unique<event::Timer>(loop_, [this, &tree] { inspect(tree); });
  tree.inspection->set_after(delay);
}

Ending ProcessSupervisor::ending_of(const Tree& tree) const {
  const Ending own = ending_for(*tree.wait_status);
  const bool killed = own.signal == SIGKILL;
  if (tree.report && tree.report->error != 0) return isolation::explain_failure(*tree.report, tree.names);
  if (tree.verdict) return *tree.verdict;
  if ((killed || tree.slot.has_own_memory()) && tree.slot.saw_oom_kill()) return out_of_memory(tree);
  if (killed && !tree.report) return Ending::decided(Outcome::not_started, "was killed before it could start");
  return own;
}

Ending ProcessSupervisor::out_of_memory(const Tree& tree) const {
  const Limits limits = tree.slot.memory_limits();
  std::string reason =
      "ran out of memory " + (limits.limit_memory() ? "under " + limits.describe_memory() : "on the host");
  // Files in tmpfs count against the pool until they are deleted, long after the job that wrote them.
  std::uint64_t abandoned = limits.memory ? tree.slot.memory()->parent().use().shared : 0;
  for (auto other = trees_.begin(); other != trees_.end() && abandoned > 0; ++other) {
    if (other->second.site->compartment.name != tree.site->compartment.name) continue;
    abandoned -= std::min(abandoned, other->second.slot.shared_memory());
  }
  if (abandoned > limits.memory.value_or(0) / 20) {
    reason += text(
        "; no running job holds {} of the pool's memory, which earlier jobs left in /dev/shm, another tmpfs or "
        "shared memory (`ipcs -m`), until that is deleted",
        format_size(abandoned));
  }
  return Ending::decided(Outcome::out_of_memory, reason);
}

void ProcessSupervisor::finish(Tree& tree) {
  const Handle handle = tree.slot.number();
  const Ending ending = ending_of(tree);
  const Usage usage{.cpu = tree.slot.take_cpu_time(),
                    .peak_memory = tree.slot.peak_memory(),
                    .leftovers = tree.linger ? tree.linger->leftovers() : std::nullopt};
  const OnEnd on_end = std::move(tree.on_end);

  // Chores may still be aimed at a slot that was signalled, and some kernels kill every later child of a killed cgroup.
  const bool untouched = tree.stage == Stage::running && !tree.linger && !WIFSIGNALED(*tree.wait_status) &&
                         ending.outcome != Outcome::out_of_memory;
  cgroup_cache_.give_back(*tree.site, std::move(tree.slot), untouched);
  if (leaders_[tree.leader] == handle) leaders_.erase(tree.leader);
  trees_.erase(handle);
  on_end(ending, usage);
}

void ProcessSupervisor::adopt(const isolation::PoolCgroups& sites) {
  const auto tracking = sites.empty() ? std::nullopt : sites.begin()->second->tracking;
  cgroup_root_ = tracking ? std::optional(os::parent_of(tracking->name)) : std::nullopt;
  launcher_.spawner().stop();
  cgroup_cache_.keep_only(sites);
  std::erase_if(reaped_cpu_time_, [&](const auto& entry) { return !sites.contains(entry.first); });
  for (auto& [handle, tree] : trees_) {
    const auto site = sites.find(tree.site->compartment.name);
    if (site == sites.end()) continue;
    const auto before = std::exchange(tree.site, site->second);
    const CpuSet& cpus = tree.site->compartment.limits.cpus;
    if (before->groups[isolation::Controller::cpuset] || cpus == before->compartment.limits.cpus) continue;
    const bool by_cpuset = tree.site->groups[isolation::Controller::cpuset].has_value();
    chores_.post([slot = tree.slot, leader = tree.leader,
                  mask = by_cpuset ? os::CpuMask::everything() : os::CpuMask(cpus.numbers())] {
      for (const pid_t member : slot.members(leader)) os::pin_process(member, mask);
    });
  }
}

void ProcessSupervisor::finish_chores() {
  chores_.wait();
  cgroup_cache_.wait();
}

std::optional<ProcessSupervisor::Handle> ProcessSupervisor::tree_of(pid_t pid) const {
  if (!cgroup_root_) {
    const auto leader = leaders_.find(::getsid(pid));
    return leader == leaders_.end() ? std::nullopt : std::optional(leader->second);
  }
  return isolation::slot_number_in(isolation::unified_cgroup_of(pid).value_or(""), *cgroup_root_);
}

}  // namespace bulkhead::keeper
