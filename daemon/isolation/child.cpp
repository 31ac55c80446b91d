#include "isolation/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace bulkhead::isolation {
namespace {

// Each step returns whether it succeeded, and leaves the cause in errno.

// First of all, since another job's pipe sees no end of file while we hold it, and our pool may be slow to run us.
bool close_other_fds(const ChildPlan& plan) {
  unsigned first = STDERR_FILENO + 1;
  for (const int kept : plan.kept) {
    if (kept > static_cast<int>(first)) ::close_range(first, kept - 1, 0);
    first = std::max<unsigned>(first, kept + 1);
  }
  ::close_range(first, ~0U, 0);
  return true;  // Where a sandbox forbids the call, they still close on exec.
}

bool join_cgroups(const ChildPlan& plan) {
  return std::ranges::all_of(plan.joins, [](int fd) { return ::write(fd, "0", 1) == 1; });
}

bool start_session(const ChildPlan& /*plan*/) { return ::setsid() >= 0; }

bool set_affinity(const ChildPlan& plan) { return plan.cpus.apply(0) == 0; }

bool drop_oom_protection(const ChildPlan& plan) {
  return !plan.reset_oom_score || ::write(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC), "0", 1) == 1;
}

bool set_limits(const ChildPlan& plan) {
  const auto set = [](const auto& limit) {
    return ::setrlimit(static_cast<__rlimit_resource>(limit.first), &limit.second) == 0;
  };
  ::umask(plan.order.surroundings.umask);
  return ::setpriority(PRIO_PROCESS, 0, plan.nice) == 0 && std::ranges::all_of(plan.limits, set);
}

// As system calls, since glibc's wrappers would wait for threads that only the parent has.
bool change_user(const ChildPlan& plan) {
  const Identity& who = plan.order.surroundings.identity;
  return !plan.change_user || (::syscall(SYS_setgroups, who.groups.size(), who.groups.data()) == 0 &&
                               ::syscall(SYS_setresgid, who.gid, who.gid, who.gid) == 0 &&
                               ::syscall(SYS_setresuid, who.uid, who.uid, who.uid) == 0);
}

// Until it execs, this process holds a copy of the keeper's memory, which its user must not read. The signal comes
// after the change of user, which would clear it.
bool give_up_privileges(const ChildPlan& /*plan*/) {
  return ::prctl(PR_SET_DUMPABLE, 0) == 0 && ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

// A signal that came before this stays pending, and strikes here.
bool restore_signals(const ChildPlan& plan) {
  for (int signal = 1; signal < NSIG; ++signal) {
    if ((plan.order.surroundings.ignored_signals >> (signal - 1) & 1U) != 0)
      static_cast<void>(::signal(signal, SIG_IGN));
  }
  sigset_t none;
  ::sigemptyset(&none);
  return ::sigprocmask(SIG_SETMASK, &none, nullptr) == 0;
}

bool enter_folder(const ChildPlan& plan) {
  if (plan.order.folder < 0) return ::chdir(plan.order.surroundings.cwd.c_str()) == 0;
  return ::fchdir(plan.order.folder) == 0;
}

bool set_stdio(const ChildPlan& plan) {
  for (int fd = 0; fd < std::ssize(plan.order.stdio); ++fd) {
    if (::dup2(plan.order.stdio[fd], fd) < 0) return false;
  }
  return true;
}

// The job empties the file and its scribe appends to it, so it does not matter which of them comes first.
bool open_output(const ChildPlan& plan) {
  if (plan.order.output_file == nullptr) return true;
  const bool scribe = plan.order.argv.empty();
  const int fd =
      ::open(plan.order.output_file, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | (scribe ? O_APPEND : O_TRUNC), 0666);
  return fd >= 0 && (!scribe || ::dup2(fd, STDOUT_FILENO) >= 0);
}

struct Step {
  Stage stage;
  bool (*run)(const ChildPlan&);
};

// Nothing that the user named is touched before the process has only the user's rights.
constexpr auto kSteps = std::to_array<Step>({
    {Stage::stdio, close_other_fds},
    {Stage::stdio, set_stdio},
    {Stage::session, start_session},
    {Stage::cgroup, join_cgroups},
    {Stage::affinity, set_affinity},
    {Stage::limits, drop_oom_protection},
    {Stage::limits, set_limits},
    {Stage::user, change_user},
    {Stage::user, give_up_privileges},
    {Stage::session, restore_signals},
    {Stage::folder, enter_folder},
    {Stage::output, open_output},
});

void report(const ChildPlan& plan, Stage stage, int error) {
  const LaunchReport message{::getpid(), error, stage};
  [[maybe_unused]] const ssize_t written = ::write(plan.report_fd, &message, sizeof message);
}

[[noreturn]] void give_up(const ChildPlan& plan, Stage stage) {
  report(plan, stage, errno);
  ::_exit(exit_status::kCannotRun);
}

[[noreturn]] void be_scribe(const ChildPlan& plan) {
  ::prctl(PR_SET_NAME, "bulkhead-scribe");
  std::array<char, 65536> buffer;  // NOLINT(*-member-init)
  for (ssize_t count = 0; (count = ::read(STDIN_FILENO, buffer.data(), buffer.size())) > 0;) {
    for (ssize_t done = 0, written = 0; done < count; done += written) {
      written = ::write(STDOUT_FILENO, &buffer[done], count - done);
      if (written < 0) give_up(plan, Stage::copy);
    }
  }
  ::_exit(0);
}

}  // namespace

void ChildPlan::list_kept_fds() {
  kept = joins;
  kept.insert(kept.end(), order.stdio.begin(), order.stdio.end());
  kept.insert(kept.end(), {order.folder, report_fd});
  std::ranges::sort(kept);
}

void become_job(ChildPlan& plan) {
  for (const Step& step : kSteps) {
    if (!step.run(plan)) give_up(plan, step.stage);
  }
  report(plan, Stage::exec, 0);
  if (plan.order.argv.empty()) be_scribe(plan);
  ::environ = plan.env.data();  // So that the search uses the job's PATH.
  ::execvp(plan.argv[0], plan.argv.data());
  give_up(plan, Stage::exec);
}

}  // namespace bulkhead::isolation
