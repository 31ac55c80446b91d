// The child's side of a launch. Every page that it touches costs a fault, so it uses no heap and little of libc.
#include "keeper/spawner/child.hpp"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/ioprio.h>
#include <linux/keyctl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <utility>

#include "keeper/spawner/obstacle.hpp"

namespace bulkhead::spawner {
namespace {

constexpr int kGaveUp = 126;

struct Child {
  Request& request;
  bool is_in_pool = false;
  const Plan& plan = request.plan;
  const std::array<int, kMostPassed>& fds = request.fds;
  char* text = request.text.data();
  const char* folder = nullptr;
  const char* output_file = nullptr;
  char** argv = request.words.data();
  char** env = nullptr;
  bool appends_output = plan.append_output;
};

// Each step returns whether it succeeded, and leaves the cause in errno.

template <class T>
bool map(T*& memory, std::size_t count, int file) {
  const int flags = MAP_PRIVATE | (file < 0 ? MAP_ANONYMOUS : 0);
  memory = static_cast<T*>(::mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, flags, file, 0));
  return memory != MAP_FAILED;
}

bool find_words(Child& child) {
  const Plan& plan = child.plan;
  const std::size_t words = child.request.word_count();
  if (child.fds[kLongText] >= 0 && !map(child.text, plan.text_size, child.fds[kLongText])) return false;
  if (words > kMostInlineWords && !map(child.argv, words, -1)) return false;

  char* rest = child.text + plan.group_count * sizeof(gid_t);
  const auto next_word = [&rest] { return std::exchange(rest, rest + std::strlen(rest) + 1); };
  child.folder = next_word();
  child.output_file = next_word();
  if (child.fds[kWords] >= 0 && !map(rest, plan.words_size, child.fds[kWords])) return false;
  *std::generate_n(child.argv, plan.argument_count, next_word) = nullptr;
  child.env = child.argv + plan.argument_count + 1;
  *std::generate_n(child.env, plan.variable_count, next_word) = nullptr;
  return true;
}

bool set_stdio(Child& child) {
  return std::ranges::all_of(std::array{0, 1, 2}, [&](int fd) { return ::dup2(child.fds[fd], fd) == fd; });
}

bool start_session(Child& /*child*/) { return ::setsid() >= 0; }

bool join(int tasks) { return tasks < 0 || ::write(tasks, "0", 1) == 1; }

bool join_own_cgroups(Child& child) {
  if (const int leaf = child.fds[kLeaf]; leaf >= 0) {
    const int members = ::openat(leaf, "cgroup.procs", O_WRONLY | O_CLOEXEC);
    if (members < 0 || !join(members)) return false;
  }
  return join(child.fds[kMemoryTasks]) && join(child.fds[kPidsTasks]);
}

// Joining takes a lock that every launch needs. Once in its pool's cpu group, a process may wait long for a CPU, so
// that one comes last.
bool join_cpu_groups(Child& child) {
  return child.is_in_pool || (join(child.fds[kCpusetTasks]) && join(child.fds[kCpuTasks]));
}

// Before it joins a v1 cpuset, which would move it while it holds a lock that every launch needs.
bool move_to_cpus(Child& child) {
  if (child.is_in_pool && child.plan.has_cpuset) return true;
  return ::sched_setaffinity(0, sizeof child.plan.cpus, child.plan.cpus.data()) == 0 || child.plan.has_cpuset;
}

// So that the job follows its cpuset through a reload. Widening is safe: the cpuset still caps it.
bool widen_affinity(Child& child) {
  decltype(Plan::cpus) all;
  std::memset(all.data(), 0xff, sizeof all);
  return !child.plan.has_cpuset || ::sched_setaffinity(0, sizeof all, all.data()) == 0;
}

// With root's rights, this also sets the lowest score to which the job can return.
bool set_oom_score(Child& child) {
  if (!child.plan.oom_score) return true;
  std::array<char, 8> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), *child.plan.oom_score).ptr;
  return ::write(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC), digits.data(), end - digits.data()) > 0;
}

bool set_priorities(Child& child) {
  const Plan& plan = child.plan;
  const sched_param none{};
  if (plan.io_priority && ::syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, *plan.io_priority) != 0) return false;
  if (::setpriority(PRIO_PROCESS, 0, plan.nice) != 0) return false;
  return !plan.policy || ::sched_setscheduler(0, *plan.policy, &none) == 0;
}

bool set_limits(Child& child) {
  const Plan& plan = child.plan;
  ::umask(plan.umask);
  return std::all_of(plan.limits.begin(), plan.limits.begin() + plan.limit_count, [](const Plan::Limit& limit) {
    return ::setrlimit(static_cast<__rlimit_resource>(limit.resource), &limit.value) == 0;
  });
}

// A session keyring survives fork, exec and a change of user. The new one is made before that change, since a user may
// own only 200 keys, and may run more jobs.
bool join_own_keyring(Child& child) {
  if (::syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr) >= 0) return true;
  // Root of a user namespace has the quota of any user. Past that, the job keeps a keyring that is of no use to
  // anybody.
  if (errno == EDQUOT && child.plan.inherits_locked_keyring) return true;
  // Without the system call the job cannot reach a keyring either. A user's own keeper has no other user's keys.
  return errno == ENOSYS || errno == EPERM || ::geteuid() != 0;
}

// As a login does, so that the job finds its user's own keys. Where that fails, it finds none.
bool link_user_keyring(Child& /*child*/) {
  ::syscall(SYS_keyctl, KEYCTL_LINK, KEY_SPEC_USER_KEYRING, KEY_SPEC_SESSION_KEYRING);
  return true;
}

bool change_user(Child& child) {
  const Plan& plan = child.plan;
  return !plan.change_user ||
         (::setgroups(plan.group_count, reinterpret_cast<const gid_t*>(child.text)) == 0 &&
          ::setresgid(plan.gid, plan.gid, plan.gid) == 0 && ::setresuid(plan.uid, plan.uid, plan.uid) == 0);
}

// A change of user leaves the inheritable set, and under some securebits the others too.
bool drop_capabilities(Child& child) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  return !child.plan.change_user || child.plan.uid == 0 || ::syscall(SYS_capset, &header, none.data()) == 0;
}

// Until it execs, this process has descriptors and memory that its user must not get at. The signal comes after the
// change of user, which would clear it.
bool give_up_privileges(Child& child) {
  return (!child.plan.change_user || ::prctl(PR_SET_DUMPABLE, 0) == 0) &&
         (child.plan.setuid || ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0) &&
         ::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

// A signal that came before this stays pending, and strikes here.
bool restore_signals(Child& child) {
  for (int signal = 1; signal < NSIG; ++signal) {
    if ((child.plan.ignored_signals >> (signal - 1) & 1U) != 0) static_cast<void>(::signal(signal, SIG_IGN));
  }
  const sigset_t none{};
  return ::sigprocmask(SIG_SETMASK, &none, nullptr) == 0;
}

bool enter_folder(Child& child) {
  return (child.fds[kFolder] < 0 ? ::chdir(child.folder) : ::fchdir(child.fds[kFolder])) == 0;
}

// The file becomes NAME.1, or the next such name that is free. Its successor is as private as it was.
// A file that cannot be renamed, as in a folder that the user may not write, is appended to.
bool set_output_aside(Child& child, mode_t mode) {
  std::array<char, PATH_MAX> path{};
  if (::realpath(child.output_file, path.data()) == nullptr) return false;
  std::array<char, PATH_MAX + 16> aside{};
  char* digits = ::stpcpy(::stpcpy(aside.data(), path.data()), ".");
  struct stat taken {};
  unsigned number = 0;
  do {
    std::to_chars(digits, &aside.back(), ++number);
  } while (::lstat(aside.data(), &taken) == 0);
  child.appends_output = ::rename(path.data(), aside.data()) != 0;
  return child.appends_output || ::open(path.data(), O_WRONLY | O_CREAT | O_CLOEXEC, mode) >= 0;
}

// The job does the renaming. Its file writer must not open the file before that, so it waits for the job to write or
// end.
bool keep_earlier_output(Child& child) {
  if (!child.plan.keep_earlier_output) return true;
  struct stat status {};
  const bool exists = ::stat(child.output_file, &status) == 0;
  if (exists && !S_ISREG(status.st_mode)) return true;
  pollfd from_job{STDIN_FILENO, POLLIN};
  if (child.plan.argument_count == 0) return ::poll(&from_job, 1, -1) > 0;
  return !exists || set_output_aside(child, status.st_mode & 0777U);
}

// The job empties the file and its file writer appends to it, so it does not matter which of them comes first.
bool open_output(Child& child) {
  if (*child.output_file == '\0') return true;
  const bool file_writer = child.plan.argument_count == 0;
  const int mode = file_writer || child.appends_output ? O_APPEND : O_TRUNC;
  const int fd = ::open(child.output_file, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | mode, 0666);
  return fd >= 0 && (!file_writer || ::dup2(fd, STDOUT_FILENO) >= 0);
}

struct Step {
  Stage stage;
  bool (*run)(Child&);
};

// Nothing that the user named is touched before the process has only the user's rights.
constexpr auto kSteps = std::to_array<Step>({
    {Stage::session, start_session},    {Stage::plan, find_words},
    {Stage::stdio, set_stdio},          {Stage::affinity, move_to_cpus},
    {Stage::cgroup, join_own_cgroups},  {Stage::cgroup, join_cpu_groups},
    {Stage::affinity, widen_affinity},  {Stage::limits, set_oom_score},
    {Stage::limits, set_priorities},    {Stage::limits, set_limits},
    {Stage::keyring, join_own_keyring}, {Stage::user, change_user},
    {Stage::user, drop_capabilities},   {Stage::keyring, link_user_keyring},
    {Stage::user, give_up_privileges},  {Stage::session, restore_signals},
    {Stage::folder, enter_folder},      {Stage::earlier_output, keep_earlier_output},
    {Stage::output, open_output},
});

void send(const Report& report) { [[maybe_unused]] const ssize_t written = ::write(kReports, &report, sizeof report); }

[[noreturn]] void give_up(Stage stage, const char* program = nullptr) {
  const int error = errno;
  Report report{::getpid(), error, stage};
  if (program != nullptr) find_obstacle(program, report);
  send(report);
  ::_exit(kGaveUp);
}

[[noreturn]] void be_file_writer(std::span<char> buffer) {
  ::prctl(PR_SET_NAME, "bulkhead-output");
  ::close_range(kReports + 1, ~0U, 0);
  for (ssize_t count = 0; (count = ::read(STDIN_FILENO, buffer.data(), buffer.size())) > 0;) {
    for (ssize_t done = 0, written = 0; done < count; done += written) {
      written = ::write(STDOUT_FILENO, &buffer[done], count - done);
      if (written < 0) give_up(Stage::copy);
    }
  }
  ::_exit(0);
}

}  // namespace

bool enter_pool(Request& request) {
  Child spawner{request};
  // Under v2 the spawner has no cpuset to keep it to the pool's CPUs.
  return move_to_cpus(spawner) && join_cpu_groups(spawner) &&
         (request.fds[kCpusetTasks] < 0 || widen_affinity(spawner));
}

void become_job(Request& request, bool is_in_pool) {
  Child child{request, is_in_pool};
  for (const Step& step : kSteps) {
    if (!step.run(child)) give_up(step.stage);
  }
  send({::getpid(), 0, Stage::exec});
  if (child.plan.argument_count == 0) be_file_writer(request.text);
  ::environ = child.env;  // So that the search uses the job's PATH.
  ::execvp(child.argv[0], child.argv);
  give_up(Stage::exec, child.argv[0]);
}

}  // namespace bulkhead::spawner
