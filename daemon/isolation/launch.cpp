#include "isolation/launch.hpp"

#include <linux/sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/text.hpp"
#include "isolation/cgroup.hpp"
#include "isolation/child.hpp"
#include "os/file.hpp"

namespace bulkhead::isolation {
namespace {

constexpr rlim_t kUsualOpenFiles = 1024;

Launcher::Inheritance own_inheritance() {
  Launcher::Inheritance own{.identity = {::geteuid(), ::getegid(), {}}, .nice = os::nice_of(0).value_or(0)};
  own.identity.groups.resize(::getgroups(0, nullptr));
  own.identity.groups.resize(::getgroups(static_cast<int>(own.identity.groups.size()), own.identity.groups.data()));
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    rlimit limit{};
    ::getrlimit(static_cast<__rlimit_resource>(resource), &limit);
    own.limits.push_back({limit.rlim_cur, limit.rlim_max});
  }
  own.oom_protected = read_knob("/proc/self/oom_score_adj").starts_with('-');
  return own;
}

// The caller's limits, but never above our own, and only those that differ from ours.
std::vector<std::pair<int, rlimit>> limits_to_set(std::vector<ResourceLimit> wanted,
                                                  const std::vector<ResourceLimit>& own) {
  if (wanted.size() < own.size()) {
    wanted = own;
    wanted[RLIMIT_NOFILE].soft = kUsualOpenFiles;
  }
  std::vector<std::pair<int, rlimit>> changes;
  for (int resource = 0; resource < std::ssize(own); ++resource) {
    const rlim_t hard = std::min(wanted[resource].hard, own[resource].hard);
    const rlim_t soft = std::min(wanted[resource].soft, hard);
    if (soft != own[resource].soft || hard != own[resource].hard) changes.emplace_back(resource, rlimit{soft, hard});
  }
  return changes;
}

// Returns as fork does. Unlike fork it runs no handlers and takes no locks, so the child may use no lock either.
pid_t fork_into(int cgroup) {
  clone_args arguments{
      .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = static_cast<std::uint64_t>(cgroup)};
  return static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
}

}  // namespace

Result<Launcher> Launcher::create() {
  Launcher launcher;
  launcher.reports_ = TRY(os::make_pipe());
  os::set_nonblocking(launcher.reports_.read_end.get());
  launcher.inheritance_ = own_inheritance();
  return launcher;
}

Result<pid_t> Launcher::launch(const LaunchOrder& order) const {
  const Surroundings& surroundings = order.surroundings;
  const Identity& own = inheritance_.identity;
  if (own.uid != 0 && surroundings.identity.uid != own.uid) return fail("only root can run jobs as other users");

  // A keeper confined to some CPUs would pass that mask on. Widening is safe: a cpuset still caps it.
  const bool by_affinity = !order.site.groups[Controller::cpuset];
  ChildPlan plan{
      .order = order,
      .argv = os::exec_array(order.argv),
      .env = os::exec_array(surroundings.env),
      .cpus = by_affinity ? os::CpuMask(order.site.compartment.limits.cpus.numbers()) : os::CpuMask::everything(),
      .limits = limits_to_set(surroundings.limits, inheritance_.limits),
      .nice = std::max({surroundings.nice, inheritance_.nice, 0}),
      .reset_oom_score = inheritance_.oom_protected,
      .change_user = own.uid == 0 && surroundings.identity != own,
      .report_fd = reports_.write_end.get(),
  };

  os::Fd own_memory;
  if (const auto path = order.slot.legacy_memory()) own_memory = TRY(os::open_file(*path + "/tasks", O_WRONLY));
  for (const Controller controller : kValues<Controller>) {
    const os::Fd& tasks = controller == Controller::memory && own_memory ? own_memory : order.site.tasks[controller];
    if (tasks) plan.joins.push_back(tasks.get());
  }

  pid_t pid = -1;
  os::Fd leaf;
  if (const auto& path = order.slot.path()) {
    leaf = TRY(os::open_file(*path, O_PATH | O_DIRECTORY));
    plan.list_kept_fds();
    pid = fork_into(leaf.get());
    if (pid < 0 && errno == EAGAIN) return fail("its pool has reached its pids limit, or the host its own");
    if (pid < 0 && errno != ENOSYS) return fail_errno("cannot start a process in {}", *path);
    // Docker's default profile and RestrictNamespaces= forbid clone3. The child can join instead.
    if (pid < 0) leaf = TRY(os::open_file(*path + "/cgroup.procs", O_WRONLY));
    if (pid < 0) plan.joins.push_back(leaf.get());
  }
  if (pid < 0) {
    plan.list_kept_fds();
    pid = ::_Fork();
  }
  if (pid == 0) become_job(plan);
  if (pid < 0) return fail_errno("cannot start a process");
  return pid;
}

std::vector<LaunchReport> Launcher::reports() const {
  std::vector<LaunchReport> all;
  std::array<LaunchReport, 64> some;
  for (ssize_t size = sizeof some; size == sizeof some;) {
    size = ::read(reports_.read_end.get(), some.data(), sizeof some);
    if (size > 0) all.insert(all.end(), some.begin(), some.begin() + size / sizeof(LaunchReport));
  }
  return all;
}

Ending explain_failure(const LaunchReport& report, std::string_view program, std::string_view folder,
                       std::string_view output) {
  const auto action = [&]() -> std::string {
    switch (report.stage) {
      case Stage::cgroup: return "join its cgroups";
      case Stage::session: return "start a session";
      case Stage::affinity: return "move to its CPUs";
      case Stage::limits: return "set its limits";
      case Stage::user: return "become its user";
      case Stage::folder: return "enter the folder " + in_quotes(folder);
      case Stage::output:
      case Stage::copy: return "write its output to " + in_quotes(output);
      case Stage::stdio: return "set up its stdin, stdout and stderr";
      case Stage::exec: break;
    }
    return "run " + in_quotes(program);
  };
  const bool not_found = report.stage == Stage::exec && report.error == ENOENT;
  const bool searched = not_found && program.find('/') == std::string::npos;
  Ending ending =
      Ending::decided(Outcome::not_started,
                      text("cannot {}: {}", action(), searched ? "command not found" : describe_errno(report.error)));
  if (not_found) ending.status = exit_status::kNotFound;
  return ending;
}

}  // namespace bulkhead::isolation
