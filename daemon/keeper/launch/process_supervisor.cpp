#include "keeper/launch/process_supervisor.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "common/base/units.hpp"
#include "common/os/file.hpp"
#include "common/os/process.hpp"
#include "common/os/signal.hpp"
#include "keeper/cgroups/cgroup.hpp"
#include "keeper/cgroups/survivors.hpp"

namespace bulkhead::keeper {
namespace {

constexpr Duration kFirstInspection = 100us;
constexpr Duration kSlowestInspection = 200ms;
constexpr Duration kSlowestDeath = 5s;
constexpr std::size_t kMostReapedInATurn = 8;
constexpr std::size_t kMostStartingOnACpu = 4;
constexpr std::uint64_t kMostUnreadReports = 64;  // Their pipe must not fill.

Duration cpu_time_of(const rusage& usage) {
  return std::chrono::seconds(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         Duration(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

// The next child that has exited, which is left unreaped, or 0. It leaves alone what another thread holds by tracing
// it.
pid_t peek_exited(idtype_t kind, pid_t pid) {
  siginfo_t exited{};
  ::waitid(kind, pid, &exited, WEXITED | WNOHANG | WNOWAIT | __WNOTHREAD);
  return exited.si_pid;
}

bool leader_has_exited(const ProcessTree& tree) {
  return tree.wait_status || (tree.holds_leader() && peek_exited(P_PID, tree.leader) != 0);
}

// One that has exited since the list was made may have forked first, so the list is then made again.
Processes living_members(const isolation::JobCgroup& slot, pid_t leader) {
  constexpr int kMostLooks = 8;
  Processes living;
  std::set<pid_t> seen;
  bool has_missed_one = true;
  for (int looks = 0; has_missed_one && looks < kMostLooks; ++looks) {
    has_missed_one = false;
    for (const pid_t member : slot.members(leader)) {
      if (!seen.insert(member).second) continue;
      auto status = os::status_of(member);
      const bool is_alive = status && os::is_alive(member);
      if (is_alive) living.push_back(std::move(*status));
      has_missed_one = has_missed_one || !is_alive;
    }
  }
  return living;
}

}  // namespace

ProcessSupervisor::ProcessSupervisor(event::Loop& loop, isolation::Spawner::Parts spawner, isolation::KeeperTag tag,
                                     OnLinger on_linger)
    : loop_(loop),
      on_linger_(std::move(on_linger)),
      spawners_(loop, std::move(spawner)),
      launcher_(tag),
      child_watch_(loop, SIGCHLD, [this] { reap(); }),
      reap_timer_(loop, [this] { reap(); }) {}

Result<std::shared_ptr<ProcessTree>> ProcessSupervisor::plan_tree(const Order& order, OnEnd on_end) {
  const auto found = pool_cgroups_.find(order.pool);
  if (found == pool_cgroups_.end()) return fail("the keeper has no cgroup {}", order.pool);
  const isolation::PoolCgroup& pool_cgroup = *found->second;
  const bool own_memory = pool_cgroup.groups[isolation::Controller::memory] &&
                          (order.measure_memory || pool_cgroup.spec.limits.limit_memory());
  isolation::JobCgroup slot = TRY(cgroup_cache_.take(pool_cgroup, own_memory));
  return std::make_shared<Tree>(
      Tree{.pool_cgroup = found->second,
           .slot = std::move(slot),
           .kill_grace = order.kill_grace,
           .on_end = std::move(on_end),
           .names = {order.spawn.program(), order.spawn.context.cwd, std::string(order.spawn.output_file)},
           .longest_linger = order.linger});
}

Result<> ProcessSupervisor::launch(const Order& order, OnStart on_start, OnEnd on_end) {
  if (++launches_ % kMostUnreadReports == 0) take_reports();
  const std::shared_ptr<Tree> unborn = TRY(plan_tree(order, std::move(on_end)));
  const isolation::PoolCgroup& pool_cgroup = *unborn->pool_cgroup;
  const auto done = [this, unborn, timeout = order.timeout, asked = clock_now(),
                     on_start = std::move(on_start)](Result<pid_t> leader) {
    if (!leader) {
      cgroup_cache_.give_back(*unborn->pool_cgroup, std::move(unborn->slot), false);
      return on_start(Failure(leader.error()));
    }
    unborn->leader = *leader;
    Tree& tree = enrol(std::move(*unborn));
    note_leader(tree);
    follow_pool_cgroup(tree);
    if (has_reaping_backlog_) reaping_turns_.push_back(tree.pool(), tree.slot.number());
    if (timeout) set_timeout(tree, *timeout, asked);
    on_start(tree.slot.number());
  };
  const auto ask = [&]() -> Result<> {
    isolation::Spawner::Fork fork = TRY(launcher_.prepare(order.spawn, pool_cgroup, unborn->slot));
    fork.done = done;
    return spawners_.fork(order.pool, fork);
  };
  auto asked = ask();
  if (!asked) cgroup_cache_.give_back(pool_cgroup, std::move(unborn->slot), false);
  return asked;
}

bool ProcessSupervisor::is_behind(const std::string& pool) {
  spawners_.notice_children();
  return spawners_.starting_in(pool) >= kMostStartingOnACpu * cpus_of(pool);
}

unsigned ProcessSupervisor::cpus_of(const std::string& pool) const {
  const auto pool_cgroup = pool_cgroups_.find(pool);
  return pool_cgroup == pool_cgroups_.end() ? 1 : std::max(pool_cgroup->second->spec.limits.cpus.size(), 1U);
}

ProcessTree& ProcessSupervisor::enrol(Tree tree) {
  const Handle handle = tree.slot.number();
  Tree& held = trees_[handle] = std::move(tree);
  const std::shared_ptr<Agenda> agenda = agenda_of(held.pool());
  held.deadline = std::make_unique<Alarm>(agenda, [this, &held] { on_deadline(held); });
  held.inspection = std::make_unique<Alarm>(agenda, [this, &held] { inspect(held); });
  if (held.slot.legacy_memory()) held.inspection->set_after(kSlowestInspection);
  return held;
}

// Without cgroups a tree outlives its first process under that number, which a newer one may have by now.
void ProcessSupervisor::note_leader(const Tree& tree) {
  if (!tree.wait_status || !leaders_.contains(tree.leader)) leaders_[tree.leader] = tree.slot.number();
}

std::shared_ptr<Agenda> ProcessSupervisor::agenda_of(const std::string& pool) {
  std::shared_ptr<Agenda>& agenda = agendas_[pool];
  if (!agenda) agenda = std::make_shared<Agenda>(loop_);
  return agenda;
}

void ProcessSupervisor::signal(Handle handle, int signal) {
  Tree& tree = trees_.at(handle);
  if (tree.client_child) return;  // Its client has delivered it.
  // No process is left whose status could tell that the others were interrupted.
  if (os::ends_a_program(signal) && leader_has_exited(tree)) return stop(handle, Ending::cancelled_by(signal), false);
  // The user signals mean something only to the program that asked for them, and would kill its children.
  if (signal != SIGUSR1 && signal != SIGUSR2) return send(tree, {signal}, false);
  if (!tree.wait_status) ::kill(tree.leader, signal);
}

// To the first process's group or, with `to_all` or once that process is reaped, to every process.
void ProcessSupervisor::send(const Tree& tree, std::vector<int> signals, bool to_all) {
  std::optional<pid_t> signalled_group;
  if (tree.holds_leader()) {
    for (const int signal : signals) {
      // A child that has only just been forked has no group of its own yet.
      if (::kill(-tree.leader, signal) != 0) ::kill(tree.leader, signal);
    }
    if (!to_all) return;
    signalled_group = tree.leader;
  }
  chores_.post(tree.pool(), [slot = tree.slot, leader = tree.leader, signals = std::move(signals), signalled_group] {
    slot.signal_members(leader, signals, signalled_group);
  });
}

void ProcessSupervisor::stop(Handle handle, const Ending& ending, bool at_once) {
  Tree& tree = trees_.at(handle);
  // A watchdog leaves no time to see whether others are left.
  if (tree.stage == Stage::running && (ending.outcome == Outcome::lost || !leader_has_exited(tree)))
    tree.verdict = ending;
  if (at_once) return kill(tree);
  if (tree.verdict) return terminate(tree);
  // Its own status is the true one, unless others are left. The next look at them tells.
  if (!tree.interruption) tree.interruption = ending;
  tree.inspection->set_after(0s);
}

void ProcessSupervisor::end_by(Handle handle, Instant deadline) {
  const Tree& tree = trees_.at(handle);
  if (tree.stage == Stage::running) tree.deadline->set_no_later_than(deadline);
}

void ProcessSupervisor::set_timeout(Tree& tree, Duration timeout, Instant since) {
  tree.timeout = timeout;
  tree.deadline->set(since + timeout);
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
  tree.deadline->set_after(tree.kill_grace);
  if (tree.client_child) tree.inspection->set_after(0s);
}

void ProcessSupervisor::kill(Tree& tree) {
  if (tree.stage == Stage::killed) return;
  tree.stage = Stage::killed;
  if (tree.holds_leader()) send(tree, {SIGKILL}, false);
  chores_.post(tree.pool(), [slot = tree.slot, leader = tree.leader] { slot.kill(leader); });
  tree.deadline->set_after(kSlowestDeath);
  if (!tree.holds_leader()) tree.inspection->set_no_later_than(clock_now() + kSlowestInspection);
}

void ProcessSupervisor::take_reports() {
  const std::vector<spawner::Report> reports = spawners_.reports();
  spawners_.notice_children();
  for (const spawner::Report& report : reports) {
    const auto leader = leaders_.find(report.pid);
    if (leader == leaders_.end()) continue;
    Tree& tree = trees_.at(leader->second);
    tree.has_reported = true;
    if (report.error != 0) tree.launch_failure = isolation::explain_failure(report, tree.names);
  }
}

// Reaping is cheap, and what follows from it is not. So that takes its pool's turn, unless there is nothing else.
void ProcessSupervisor::reap() {
  std::vector<Handle> changed_trees;
  std::size_t reaped = 0;
  for (; reaped < kMostReapedInATurn; ++reaped) {
    const pid_t pid = peek_exited(P_ALL, 0);
    if (pid == 0) break;
    if (const auto handle = reap_child(pid)) changed_trees.push_back(*handle);
  }
  if (reaped == kMostReapedInATurn) {
    reap_by_turns(changed_trees);
    reap_timer_.set_after(0s);
  } else if (has_reaping_backlog_) {
    has_reaping_backlog_ = false;
    reaping_turns_ = {};
  }
  take_reports();
  for (const Handle handle : changed_trees) {
    const auto found = trees_.find(handle);
    if (found == trees_.end() || !found->second.wait_status) continue;
    Tree& tree = found->second;
    if (tree.stage != Stage::running) tree.inspection_delay = 0s;
    if (reaped == 1) return inspect(tree);
    tree.inspection->set_no_later_than(clock_now());
  }
}

// The kernel offers the oldest child first, so one pool's crowd would go before all others.
void ProcessSupervisor::reap_by_turns(std::vector<Handle>& changed_trees) {
  if (!has_reaping_backlog_) {
    has_reaping_backlog_ = true;
    for (const auto& [handle, tree] : trees_) reaping_turns_.push_back(tree.pool(), handle);
  }
  for (std::size_t looks = 0; looks < kMostReapedInATurn && !reaping_turns_.empty(); ++looks) {
    const Handle handle = reaping_turns_.pop();
    const auto tree = trees_.find(handle);
    if (tree == trees_.end() || !tree->second.holds_leader()) continue;
    if (leader_has_exited(tree->second)) {
      reap_child(tree->second.leader);
      changed_trees.push_back(handle);
    } else {
      reaping_turns_.push_back(tree->second.pool(), handle);
    }
  }
}

// Returns the tree that the child belonged to.
std::optional<ProcessSupervisor::Handle> ProcessSupervisor::reap_child(pid_t pid) {
  spawners_.notice_children();
  const auto leader = leaders_.find(pid);
  const bool is_leader = leader != leaders_.end() && !trees_.at(leader->second).wait_status;
  // Only until an orphan is reaped can its tree be told.
  const std::optional<Handle> handle = is_leader ? leader->second : tree_of(pid);
  int status = 0;
  rusage usage{};
  ::wait4(pid, &status, 0, &usage);
  if (is_leader) {
    Tree& tree = trees_.at(*handle);
    tree.wait_status = status;
    reaped_cpu_time_[tree.pool()] += cpu_time_of(usage);
  } else if (!handle) {
    spawners_.on_reaped(pid, describe(ending_for(status)));
  }
  return handle;
}

void ProcessSupervisor::inspect(Tree& tree) {
  if (tree.client_child && tree.client_child->has_died() && !tree.wait_status) {
    tree.client_child->wake_client();
    if (tree.verdict) tree.wait_status = SIGKILL;  // Its client may be gone, and the status matters no more.
  }
  if (tree.wait_status && tree.slot.is_empty(tree.leader)) return finish(tree);
  // Under cgroup v1 the kernel kills one process, and leaves the rest of the job to us.
  if (tree.slot.legacy_memory() && tree.slot.saw_oom_kill()) kill(tree);
  if (!tree.wait_status) return tree.inspection->set_after(kSlowestInspection);
  // A cgroup may count a process for a moment after it was reaped, and is slow to announce that it is empty.
  if (tree.inspection_delay > 0s) survey(tree);
  // In its grace there is nothing to decide, and its last process is our child, whose death we hear of.
  const Duration slowest = tree.stage == Stage::terminating && !tree.client_child ? kSlowestDeath : kSlowestInspection;
  tree.inspection_delay = std::clamp(2 * tree.inspection_delay, kFirstInspection, slowest);
  tree.inspection->set_after(tree.inspection_delay);
}

// Looks at the processes that have outlived the first.
void ProcessSupervisor::survey(Tree& tree) {
  if ((tree.stage != Stage::running && !tree.slot.is_marked()) || tree.is_being_surveyed) return;
  if (!tree.linger) tree.linger = std::make_shared<Linger>(tree.linger_terms(), clock_now());
  tree.is_being_surveyed = true;
  surveys_.post(tree.pool(), [this, &tree, slot = tree.slot, leader = tree.leader, alive = std::weak_ptr(tree.linger)] {
    loop_.post([this, &tree, alive, processes = living_members(slot, leader)] {
      if (!alive.expired()) review(tree, processes);
    });
  });
}

void ProcessSupervisor::review(Tree& tree, const Processes& processes) {
  tree.is_being_surveyed = false;
  if (processes.empty() && !tree.slot.path()) return finish(tree);  // Any group with its number is a stranger's.
  if (tree.stage != Stage::running) return;
  const Linger::Orders orders = tree.linger->review(processes, tree.interruption, clock_now());
  if (orders.end_all) {
    tree.verdict = orders.verdict;
    return terminate(tree);
  }
  if (orders.remark) on_linger_(tree.slot.number(), *orders.remark);
  if (!processes.empty()) tree.inspection->set_no_later_than(tree.linger->next_review());
  if (orders.terminate.empty() && orders.kill.empty()) return;
  chores_.post(tree.pool(), [slot = tree.slot, leader = tree.leader, orders] {
    for (const pid_t pid : orders.terminate) slot.signal_member(leader, pid, std::array{SIGTERM, SIGCONT});
    for (const pid_t pid : orders.kill) slot.signal_member(leader, pid, std::array{SIGKILL});
  });
}

Ending ProcessSupervisor::ending_of(const Tree& tree) const {
  if (auto ending = tree.ending()) return std::move(*ending);
  std::vector<const Tree*> neighbours;
  for (const auto& [handle, other] : trees_) {
    if (other.pool() == tree.pool()) neighbours.push_back(&other);
  }
  return explain_out_of_memory(tree, neighbours);
}

void ProcessSupervisor::finish(Tree& tree) {
  const Handle handle = tree.slot.number();
  const Ending ending = ending_of(tree);
  const Usage usage{.cpu = tree.slot.take_cpu_time(),
                    .peak_memory = tree.slot.peak_memory(),
                    .leftovers = tree.linger ? tree.linger->leftovers() : std::nullopt};
  const OnEnd on_end = std::move(tree.on_end);

  // Chores may still be aimed at a slot that was signalled, and some kernels kill every later child of a killed cgroup.
  const bool untouched = tree.stage == Stage::running && !tree.linger && !tree.client_child &&
                         !WIFSIGNALED(*tree.wait_status) && ending.outcome != Outcome::out_of_memory;
  cgroup_cache_.give_back(*tree.pool_cgroup, std::move(tree.slot), untouched);
  if (const auto leader = leaders_.find(tree.leader); leader != leaders_.end() && leader->second == handle) {
    leaders_.erase(leader);
  }
  trees_.erase(handle);
  on_end(ending, usage);
}

void ProcessSupervisor::adopt(isolation::PoolCgroups pool_cgroups) {
  pool_cgroups_ = std::move(pool_cgroups);
  const auto tracking = pool_cgroups_.empty() ? std::nullopt : pool_cgroups_.begin()->second->tracking;
  cgroup_root_ = tracking ? std::optional(os::parent_of(tracking->name)) : std::nullopt;
  spawners_.retire();
  cgroup_cache_.keep_only(pool_cgroups_);
  std::erase_if(reaped_cpu_time_, [&](const auto& entry) { return !pool_cgroups_.contains(entry.first); });
  std::erase_if(agendas_, [](const auto& entry) { return entry.second.use_count() == 1; });
  for (auto& [handle, tree] : trees_) follow_pool_cgroup(tree);
}

void ProcessSupervisor::follow_pool_cgroup(Tree& tree) {
  const auto pool_cgroup = pool_cgroups_.find(tree.pool());
  if (pool_cgroup == pool_cgroups_.end() || pool_cgroup->second == tree.pool_cgroup) return;
  const auto before = std::exchange(tree.pool_cgroup, pool_cgroup->second);
  const CpuSet& cpus = tree.pool_cgroup->spec.limits.cpus;
  if (before->groups[isolation::Controller::cpuset] || cpus == before->spec.limits.cpus) return;
  const bool by_cpuset = tree.pool_cgroup->groups[isolation::Controller::cpuset].has_value();
  chores_.post(tree.pool(), [slot = tree.slot, leader = tree.leader,
                             mask = by_cpuset ? os::CpuMask::everything() : os::CpuMask(cpus.numbers())] {
    for (const pid_t member : slot.members(leader)) os::pin_process(member, mask);
  });
}

void ProcessSupervisor::finish_chores() {
  spawners_.retire();
  chores_.wait();
  cgroup_cache_.wait();
}

saved::Supervisor ProcessSupervisor::save() const {
  const os::Pipe& reports = spawners_.report_pipe();
  saved::Supervisor saved{{reports.read_end.get()}, {reports.write_end.get()}, cgroup_cache_.last_number()};
  for (const auto& [pool, used] : reaped_cpu_time_) saved.reaped_cpu_time.push_back({pool, used});
  return saved;
}

ProcessSupervisor::Handle ProcessSupervisor::restore(const saved::ProcessTree& saved, const std::string& pool,
                                                     OnEnd on_end) {
  Tree restored = Tree::restore(saved);
  const auto pool_cgroup = pool_cgroups_.find(pool);
  // A reload that removes a pool kills its jobs, which may not have been reaped yet.
  restored.pool_cgroup = pool_cgroup != pool_cgroups_.end()
                             ? pool_cgroup->second
                             : std::make_shared<isolation::PoolCgroup>(isolation::PoolCgroup{{pool}});
  restored.on_end = std::move(on_end);
  Tree& tree = enrol(std::move(restored));
  if (const auto& client_child = saved.guest) {
    const auto take = [](saved::Descriptor fd) { return os::SharedFd::foreign(os::Fd(fd.number), nullptr); };
    host(tree, take(client_child->socket), take(client_child->pidfd),
         {.parent = client_child->client, .session = client_child->session});
  } else {
    note_leader(tree);
  }
  if (saved.linger) tree.linger = std::make_shared<Linger>(tree.linger_terms(), *saved.linger);
  if (saved.deadline) tree.deadline->set(*saved.deadline);
  if (tree.wait_status) tree.inspection->set_after(0s);
  return tree.slot.number();
}

void ProcessSupervisor::restore(const saved::Supervisor& saved) {
  cgroup_cache_.go_on_from(saved.last_cgroup_number);
  for (const saved::CpuTime& time : saved.reaped_cpu_time) reaped_cpu_time_[time.cgroup] = time.used;
  // The slots that waited for a job are not passed on.
  for (const auto& [pool, pool_cgroup] : pool_cgroups_) {
    for (const auto& [number, path] : isolation::slots_in(*pool_cgroup)) {
      if (number > saved.last_cgroup_number || trees_.contains(number)) continue;
      chores_.post(pool, [spare = path] { isolation::purge_cgroup(spare); });
    }
  }
  reap_timer_.set_after(0s);
}

std::optional<ProcessSupervisor::Handle> ProcessSupervisor::tree_of(pid_t pid) {
  spawners_.notice_children();
  if (!cgroup_root_) {
    if (const auto marked = marked_tree_of(pid)) return marked;
    const auto leader = leaders_.find(::getsid(pid));
    return leader == leaders_.end() ? std::nullopt : std::optional(leader->second);
  }
  return isolation::slot_number_in(isolation::unified_cgroup_of(pid).value_or(""), *cgroup_root_);
}

}  // namespace bulkhead::keeper
