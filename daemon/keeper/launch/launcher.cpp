#include "keeper/launch/launcher.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/text.hpp"
#include "os/file.hpp"
#include "os/process.hpp"
#include "os/socket.hpp"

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
  own.deference = {::sched_getscheduler(0) & ~SCHED_RESET_ON_FORK, os::io_priority_of(0), os::oom_score_of(::getpid())};
  return own;
}

// The caller's limits, but never above our own, and only those that differ from ours.
void add_limits(spawner::Plan& plan, std::vector<ResourceLimit> wanted, const std::vector<ResourceLimit>& own) {
  if (wanted.size() < own.size()) {
    wanted = own;
    wanted[RLIMIT_NOFILE].soft = kUsualOpenFiles;
  }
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

// It fits the socket's buffer, so this never waits for the child.
Result<> send_plan(int socket, spawner::Plan plan, const SpawnSpec& order, const PoolCgroup& pool_cgroup,
                   const JobCgroup& slot) {
  const std::string text = text_of(order);
  const os::Fd long_text = text.size() > spawner::kLongestInlineText ? TRY(os::memory_file(text)) : os::Fd();
  const auto own_memory = slot.legacy_memory();
  const os::Fd memory_tasks = own_memory ? TRY(os::open_file(*own_memory + "/tasks", O_WRONLY)) : os::Fd();

  std::vector<int> fds{order.stdio[0], order.stdio[1],  order.stdio[2],
                       order.folder,   long_text.get(), order.words ? order.words->fd : -1};
  // Joining takes a lock that every launch needs. Once in its pool's cpu group, the child may wait long for a CPU, so
  // that one comes last.
  for (const Controller controller : {Controller::memory, Controller::pids, Controller::cpuset, Controller::cpu}) {
    fds.push_back(
        (controller == Controller::memory && own_memory ? memory_tasks : pool_cgroup.tasks[controller]).get());
  }
  for (unsigned kind = 0; kind < fds.size(); ++kind) plan.passed |= (fds[kind] >= 0 ? 1U : 0U) << kind;
  std::erase(fds, -1);
  plan.text_size = text.size();

  std::string message(reinterpret_cast<const char*>(&plan), sizeof plan);
  if (!long_text) message += text;
  if (os::send_with_fds(socket, message, fds) < 0) return fail_errno("cannot pass on its descriptors");
  return {};
}

}  // namespace

std::string SpawnSpec::program() const {
  if (!words) return argv.joined.substr(0, argv.joined.find('\0'));
  std::array<char, PATH_MAX> start{};
  return ::pread(words->fd, start.data(), start.size() - 1, 0) > 0 ? start.data() : "";
}

Launcher::Launcher() : inheritance_(own_inheritance()) {}

spawner::Plan Launcher::plan_for(const SpawnSpec& order, const PoolCgroup& pool_cgroup) const {
  const ExecContext& context = order.context;
  const Identity& who = context.identity;
  spawner::Plan plan{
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
      .change_user = inheritance_.identity.uid == 0 && who != inheritance_.identity,
      .uid = who.uid,
      .gid = who.gid,
  };
  if (struct stat status{}; order.words && ::fstat(order.words->fd, &status) == 0) plan.words_size = status.st_size;
  add_limits(plan, context.limits, inheritance_.limits);
  add_deference(plan, context.deference, inheritance_.deference);
  return plan;
}

Result<Spawner::Fork> Launcher::prepare(const SpawnSpec& order, const PoolCgroup& pool_cgroup,
                                        const JobCgroup& slot) const {
  const Uid own = inheritance_.identity.uid;
  if (own != 0 && order.context.identity.uid != own) return fail("only root can run jobs as other users");
  auto [ours, theirs] = TRY(os::make_packet_pair());
  TRY(send_plan(ours.get(), plan_for(order, pool_cgroup), order, pool_cgroup, slot));
  os::Fd leaf = slot.path() ? TRY(os::open_file(*slot.path(), O_PATH | O_DIRECTORY)) : os::Fd();
  return Spawner::Fork{.socket = std::move(theirs), .cgroup = std::move(leaf)};
}

}  // namespace bulkhead::isolation
