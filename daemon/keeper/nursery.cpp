#include "keeper/nursery.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/process.hpp"

namespace bulkhead::keeper {
namespace {

constexpr Duration kFirstInspection = 100us;
constexpr Duration kSlowestInspection = 200ms;

Duration cpu_time_of(const rusage& usage) {
  return std::chrono::seconds(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         Duration(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

Ending out_of_memory(const Limits& limits) {
  const std::string where = limits.limit_memory() ? "under " + limits.describe_memory() : "on the host";
  return Ending::decided(Outcome::out_of_memory, "ran out of memory " + where);
}

}  // namespace

Nursery::Nursery(sd::Loop& loop, isolation::Launcher launcher)
    : loop_(loop), launcher_(std::move(launcher)), child_watch_(loop, SIGCHLD, [this] { reap(); }) {}

Result<Nursery::Handle> Nursery::launch(const Order& order, OnEnd on_end) {
  const isolation::Site& site = *order.site;
  const bool own_memory =
      site.groups[isolation::Controller::memory] && (order.measure_memory || site.compartment.limits.limit_memory());
  isolation::Slot slot = TRY(vacancies_.take(site, own_memory));
  auto leader =
      launcher_.launch({site, slot, order.argv, order.surroundings, order.stdio, order.folder, order.output_file});
  if (!leader) {
    vacancies_.discard(std::move(slot));
    return Failure(std::move(leader.error()));
  }

  const Handle handle = slot.number();
  leaders_[*leader] = handle;
  Tree& tree = trees_[handle] = {.site = order.site,
                                 .slot = std::move(slot),

                                 .leader = *leader,
                                 .kill_grace = order.kill_grace,
                                 .on_end = std::move(on_end),
                                 .program = order.argv.joined.c_str(),  // NOLINT(*-redundant-string-cstr): one word.
                                 .folder = order.surroundings.cwd,
                                 .output_file = order.output_file};
  if (order.timeout) set_timeout(handle, *order.timeout);
  if (tree.slot.legacy_memory()) inspect_after(tree, kSlowestInspection);
  if (trees_.size() % 256 == 0) take_reports();  // Before their pipe is full.
  return handle;
}

void Nursery::signal(Handle handle, int signal) {
  const Tree& tree = trees_.at(handle);
  // The user signals mean something only to the program that asked for them, and would kill its children.
  const bool leader_only = signal == SIGUSR1 || signal == SIGUSR2;
  // A child that has only just been forked has no group of its own yet.
  if ((leader_only || ::kill(-tree.leader, signal) != 0) && !tree.wait_status) ::kill(tree.leader, signal);
}

void Nursery::stop(Handle handle, const Ending& ending, bool at_once) {
  Tree& tree = trees_.at(handle);
  if (!tree.verdict && !tree.wait_status) {
    // It may have exited just now, and then its own status is the true one.
    siginfo_t exited{};
    ::waitid(P_PID, tree.leader, &exited, WEXITED | WNOHANG | WNOWAIT);
    if (exited.si_pid == 0) tree.verdict = ending;
  }
  at_once ? kill(tree) : terminate(tree);
}

void Nursery::set_timeout(Handle handle, Duration timeout) {
  Tree& tree = trees_.at(handle);
  tree.timeout = timeout;
  if (tree.stage == Stage::running) set_deadline(tree, timeout);
}

void Nursery::set_deadline(Tree& tree, Duration delay) {
  if (!tree.deadline) tree.deadline = std::make_unique<sd::Timer>(loop_, [this, &tree] { on_deadline(tree); });
  tree.deadline->set_after(delay);
}

void Nursery::on_deadline(Tree& tree) {
  if (tree.stage != Stage::running) return kill(tree);
  stop(tree.slot.number(), Ending::decided(Outcome::timed_out, "timed out after " + format_duration(tree.timeout)),
       false);
}

void Nursery::terminate(Tree& tree) {
  if (tree.stage != Stage::running) return;
  tree.stage = Stage::terminating;
  signal(tree.slot.number(), SIGTERM);
  signal(tree.slot.number(), SIGCONT);  // A stopped process would not act on it.
  chores_.post([slot = tree.slot, leader = tree.leader] { slot.signal_strays(leader, {SIGTERM, SIGCONT}); });
  set_deadline(tree, tree.kill_grace);
}

void Nursery::kill(Tree& tree) {
  if (std::exchange(tree.stage, Stage::killed) == Stage::killed) return;
  signal(tree.slot.number(), SIGKILL);
  chores_.post([slot = tree.slot, leader = tree.leader] { slot.kill(leader); });
}

void Nursery::take_reports() {
  for (const spawner::Report& report : launcher_.spawner().reports()) {
    if (const auto leader = leaders_.find(report.pid); leader != leaders_.end())
      trees_.at(leader->second).report = report;
  }
}

void Nursery::reap() {
  int status = 0;
  rusage usage{};
  for (pid_t pid = 0; (pid = ::wait4(-1, &status, WNOHANG, &usage)) > 0;) {
    const auto leader = leaders_.find(pid);
    if (leader == leaders_.end() || trees_.at(leader->second).wait_status) continue;
    Tree& tree = trees_.at(leader->second);
    tree.wait_status = status;
    reaped_cpu_time_[tree.site->compartment.name] += cpu_time_of(usage);
    headless_.push_back(leader->second);
  }
  take_reports();
  for (const Handle handle : std::vector(headless_)) {
    if (trees_.contains(handle)) inspect(trees_.at(handle));
  }
}

void Nursery::inspect(Tree& tree) {
  if (!tree.wait_status) {
    // Under cgroup v1 the kernel kills one process, and leaves the rest of the job to us.
    if (tree.slot.saw_oom_kill()) return kill(tree);
    return inspect_after(tree, kSlowestInspection);
  }
  if (tree.slot.is_empty(tree.leader)) return finish(tree);
  // A cgroup may count a process for a moment after it was reaped, and is slow to announce that it is empty.
  if (tree.inspection_delay > 0s) terminate(tree);
  tree.inspection_delay = std::clamp(2 * tree.inspection_delay, kFirstInspection, kSlowestInspection);
  inspect_after(tree, tree.inspection_delay);
}

void Nursery::inspect_after(Tree& tree, Duration delay) {
  if (!tree.inspection) tree.inspection = std::make_unique<sd::Timer>(loop_, [this, &tree] { inspect(tree); });
  tree.inspection->set_after(delay);
}

Ending Nursery::ending_of(const Tree& tree) {
  const int status = *tree.wait_status;
  const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  if (tree.report && tree.report->error != 0) {
    return isolation::explain_failure(*tree.report, tree.program, tree.folder, tree.output_file);
  }
  if (tree.verdict) return *tree.verdict;
  if ((killed || tree.slot.has_own_memory()) && tree.slot.saw_oom_kill()) {
    return out_of_memory(tree.slot.memory_limits());
  }
  if (killed && !tree.report) return Ending::decided(Outcome::not_started, "was killed before it could start");
  return WIFSIGNALED(status) ? Ending::signalled(WTERMSIG(status)) : Ending::exited(WEXITSTATUS(status));
}

void Nursery::finish(Tree& tree) {
  const Handle handle = tree.slot.number();
  const Ending ending = ending_of(tree);
  const Usage usage{.cpu = tree.slot.take_cpu_time(), .peak_memory = tree.slot.peak_memory()};
  const OnEnd on_end = std::move(tree.on_end);

  // Chores may still be aimed at a slot that was signalled, and some kernels kill every later child of a killed cgroup.
  const bool untouched = tree.stage == Stage::running && !WIFSIGNALED(*tree.wait_status);
  if (untouched) {
    vacancies_.give_back(*tree.site, std::move(tree.slot));
  } else {
    vacancies_.discard(std::move(tree.slot));
  }
  std::erase(headless_, handle);
  if (leaders_[tree.leader] == handle) leaders_.erase(tree.leader);
  trees_.erase(handle);
  on_end(ending, usage);
}

void Nursery::adopt(const isolation::Sites& sites) {
  launcher_.spawner().stop();
  vacancies_.keep_only(sites);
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

std::optional<Nursery::Handle> Nursery::tree_of(pid_t pid, const std::optional<std::string>& cgroup_root) const {
  if (!cgroup_root) {
    const auto leader = leaders_.find(::getsid(pid));
    return leader == leaders_.end() ? std::nullopt : std::optional(leader->second);
  }
  return isolation::slot_number_in(isolation::unified_cgroup_of(pid).value_or(""), *cgroup_root);
}

}  // namespace bulkhead::keeper
