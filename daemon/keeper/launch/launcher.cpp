#include "keeper/launch/launcher.hpp"

#include <linux/keyctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "common/base/text.hpp"
#include "common/os/file.hpp"
#include "common/os/process.hpp"

namespace bulkhead::isolation {
namespace {

constexpr rlim_t kUsualOpenFiles = 1024;

// Gives this thread, and so its children, an empty session keyring that nobody may read, add to or unlock.
bool join_locked_keyring() {
  return ::syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, nullptr) >= 0 &&
         ::syscall(SYS_keyctl, KEYCTL_SETPERM, KEY_SPEC_SESSION_KEYRING, 0) == 0;
}

Launcher::Inheritance own_inheritance() {
  Launcher::Inheritance own{.identity = {::geteuid(), ::getegid(), {}}, .nice = os::nice_of(0).value_or(0)};
  own.identity.groups.resize(::getgroups(0, nullptr));
  own.identity.groups.resize(::getgroups(static_cast<int>(own.identity.groups.size()), own.identity.groups.data()));
  for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
    rlimit limit{};
    ::getrlimit(static_cast<__rlimit_resource>(resource), &limit);
    own.limits.push_back({limit.rlim_cur, limit.rlim_max});
  }
  own.deference = {::sched_getscheduler(0) & ~SCHED_RESET_ON_FORK, os::io_priority_of(0), os::oom_score_of(::getpid())};
  own.has_locked_keyring = own.identity.uid == 0 && join_locked_keyring();
  return own;
}

// The caller's limits, but never above our own, and only those that differ from ours.
void add_limits(spawner::Plan& plan, std::vector<ResourceLimit> wanted, const std::vector<ResourceLimit>& own,
                std::optional<rlim_t> tag) {
  if (wanted.size() < own.size()) {
    wanted = own;
    wanted[RLIMIT_NOFILE].soft = kUsualOpenFiles;
  }
  wanted[RLIMIT_RTPRIO] = {0, 0};  // No cgroup limits a real-time class.
  ResourceLimit& carrier = wanted[KeeperTag::kResource];
  if (KeeperTag::is_a_tag(carrier.soft)) carrier.soft = carrier.hard;  // The caller is another keeper's job.
  if (tag) carrier = {*tag, RLIM_INFINITY};
  for (int resource = 0; resource < std::ssize(own); ++resource) {
    const rlim_t hard = std::min(wanted[resource].hard, own[resource].hard);
    const rlim_t soft = std::min(wanted[resource].soft, hard);
    if (soft == own[resource].soft && hard == own[resource].hard) continue;
    plan.limits.at(plan.limit_count++) = {resource, {soft, hard}};
  }
}

// The caller's, unless the keeper defers more. What favours the keeper is not passed on.
void add_deference(spawner::Plan& plan, const Deference& wanted, const Deference& own) {
  const bool defers_more = own.policy == SCHED_IDLE || (own.policy == SCHED_BATCH && wanted.policy == SCHED_OTHER);
  if (wanted.policy != own.policy && !defers_more) plan.policy = wanted.policy;
  if (wanted.io_priority != own.io_priority && !os::is_idle_io_priority(own.io_priority)) {
    plan.io_priority = wanted.io_priority;
  }
  if (const int score = std::max(wanted.oom_score, 0); score > own.oom_score) plan.oom_score = score;
}

std::string text_of(const SpawnSpec& order) {
  const ExecContext& context = order.context;
  const std::vector<Gid>& groups = context.identity.groups;
  std::string all(reinterpret_cast<const char*>(groups.data()), groups.size() * sizeof(Gid));
  return all + Words{context.cwd, order.output_file}.joined + order.argv.joined + context.env.joined;
}

// By their kind. The pool's files stay open for as long as the tree that is planned holds its cgroup.
Result<std::array<os::SharedFd, spawner::kMostPassed>> fds_for(const SpawnSpec& order, const PoolCgroup& pool_cgroup,
                                                               const JobCgroup& slot) {
  using namespace spawner;
  const auto tasks_of = [&](Controller controller) {
    const os::Fd& tasks = pool_cgroup.tasks[controller];
    return tasks ? os::SharedFd::borrowed(tasks.get()) : os::SharedFd();
  };
  std::array<os::SharedFd, kMostPassed> fds{order.stdio[0], order.stdio[1], order.stdio[2], order.folder};
  if (order.words) fds[kWords] = order.words->file;
  if (slot.path()) fds[kLeaf] = TRY(slot.open_folder());
  const auto own_memory = slot.legacy_memory();
  fds[kMemoryTasks] =
      own_memory ? os::SharedFd(TRY(os::open_file(*own_memory + "/tasks", O_WRONLY))) : tasks_of(Controller::memory);
  fds[kPidsTasks] = tasks_of(Controller::pids);
  fds[kCpusetTasks] = tasks_of(Controller::cpuset);
  fds[kCpuTasks] = tasks_of(Controller::cpu);
  return fds;
}

}  // namespace

std::string SpawnSpec::program() const {
  if (!words) return argv.joined.substr(0, argv.joined.find('\0'));
  std::array<char, PATH_MAX> start{};
  return ::pread(words->file.get(), start.data(), start.size() - 1, 0) > 0 ? start.data() : "";
}

Launcher::Launcher(KeeperTag tag) : inheritance_(own_inheritance()), tag_(tag) {}

spawner::Plan Launcher::plan_for(const SpawnSpec& order, const PoolCgroup& pool_cgroup) const {
  const ExecContext& context = order.context;
  const Identity& who = context.identity;
  spawner::Plan plan{
      .wants_answer = order.is_awaited,
      .group_count = who.groups.size(),
      .argument_count = order.words ? order.words->arguments : order.argv.count(),
      .variable_count = order.words ? order.words->variables : context.env.count(),
      .cpus = os::CpuMask(pool_cgroup.spec.limits.cpus.numbers()).sets(),
      .has_cpuset = pool_cgroup.groups[Controller::cpuset].has_value(),
      .ignored_signals = context.ignored_signals,
      .umask = context.umask,
      .nice = std::max({context.nice, inheritance_.nice, 0}),
      .keep_earlier_output = order.keep_earlier_output,
      .append_output = order.append_output,
      .setuid = order.setuid,
      .inherits_locked_keyring = inheritance_.has_locked_keyring,
      .change_user = inheritance_.identity.uid == 0 && who != inheritance_.identity,
      .uid = who.uid,
      .gid = who.gid,
  };
  if (struct stat status{}; order.words && ::fstat(order.words->file.get(), &status) == 0)
    plan.words_size = status.st_size;
  add_limits(plan, context.limits, inheritance_.limits,
             pool_cgroup.tracking ? std::nullopt : std::optional(tag_.for_a_spawned_job()));
  add_deference(plan, context.deference, inheritance_.deference);
  return plan;
}

Result<Spawner::Fork> Launcher::prepare(const SpawnSpec& order, const PoolCgroup& pool_cgroup,
                                        const JobCgroup& slot) const {
  const Uid own = inheritance_.identity.uid;
  if (own != 0 && order.context.identity.uid != own) return fail("only root can run jobs as other users");
  const std::string text = text_of(order);
  auto fds = TRY(fds_for(order, pool_cgroup, slot));
  if (text.size() > spawner::kLongestInlineText) fds[spawner::kLongText] = os::SharedFd(TRY(os::memory_file(text)));

  spawner::Plan plan = plan_for(order, pool_cgroup);
  plan.text_size = text.size();
  Spawner::Fork fork;
  for (unsigned kind = 0; kind < fds.size(); ++kind) {
    if (!fds[kind]) continue;
    plan.passed |= 1U << kind;
    fork.fds.push_back(fds[kind]);
  }
  fork.plan.assign(reinterpret_cast<const char*>(&plan), sizeof plan);
  if (!fds[spawner::kLongText]) fork.plan += text;
  return fork;
}

}  // namespace bulkhead::isolation
