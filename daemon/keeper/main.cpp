// bulkhead-keeper: the parent of every job, and the only writer of the cgroup tree.
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "common/base/options.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/base/version.hpp"
#include "common/os/file.hpp"
#include "common/os/socket.hpp"
#include "common/os/wakeup_latency.hpp"
#include "common/systemd/log.hpp"
#include "common/systemd/manager.hpp"
#include "keeper/keeper.hpp"
#include "keeper/output/log_process.hpp"

namespace bulkhead::keeper {
namespace {

constexpr auto kOptions = std::to_array<Option>({
    {"state-dir", 0, "DIR", "the daemon's state folder"},
    {"spawned", 0, nullptr, "a daemon started it; exit when there is neither a daemon nor a job"},
    {"reopen-cgroup", 0, nullptr, "only make the unit's cgroup ready for the next keeper; for ExecStopPost="},
    {"check-state", 0, nullptr, "only say whether this program can take over the state on stdin; for an upgrade"},
    {"resume", 0, "FD", "go on with the state in FD; a keeper passes it as it becomes this program"},
    {"write-log", 0, "DIR", "only copy stdin to a job's log; a keeper runs this in a pool with io_max"},
    {"log-limit", 0, "BYTES", "how much of that log to keep"},
    {"help", 'h', nullptr, "show this text"},
    {"version", 0, nullptr, "show the version"},
});

// Jobs inherit the keeper's state, so it takes on nothing from whoever started it.
void prepare_process(bool resumes) {
  os::fill_standard_fds();
  ::close_range(STDERR_FILENO + 1, ~0U, resumes ? CLOSE_RANGE_CLOEXEC : 0);
  ::prctl(PR_SET_NAME, "bulkhead-keeper");  // An exec through a descriptor may have named it after that.
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  // As system calls, since posix_spawn leaves glibc's own two signals ignored, and sigaction refuses to touch those.
  for (int signal = 1; signal < NSIG; ++signal) {
    std::array<std::uintptr_t, 4> action{};  // The handler comes first.
    ::syscall(SYS_rt_sigaction, signal, nullptr, action.data(), (NSIG - 1) / 8);
    if (action[0] != reinterpret_cast<std::uintptr_t>(SIG_IGN)) continue;
    action = {};
    ::syscall(SYS_rt_sigaction, signal, action.data(), nullptr, (NSIG - 1) / 8);
  }
  ::umask(022);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  os::raise_fd_limit();
  os::lower_wakeup_latency();
}

// The keeper before this one may still be removing its cgroups.
Result<os::Fd> lock_state(const std::string& state_dir) {
  for (const Instant deadline = clock_now() + 10s;; std::this_thread::sleep_for(5ms)) {
    auto lock = os::lock_file(state_dir + "/keeper.lock");
    if (lock || lock.error().number != EAGAIN) return lock;
    if (clock_now() > deadline) return fail("another keeper uses {}", printable(state_dir));
  }
}

isolation::Tree open_tree(const std::string& state_dir, bool spawned, bool resumes) {
  const std::string name = text("bulkhead-{:08x}", checksum(state_dir) & 0xffff'ffffU);
  std::vector<int> residents{::getpid()};
  const auto own_cgroup = isolation::unified_cgroup_of(::getpid());
  if (spawned && isolation::unified_cgroup_of(::getppid()) == own_cgroup) residents.push_back(::getppid());

  isolation::Host host = isolation::Host::discover();
  const bool settled = resumes || own_cgroup.value_or("").ends_with(name + "/keeper") || host.is_ours_alone(residents);
  if (spawned && sd::host_runs_systemd() && !settled) {
    // Right below the root, where it can become a cpuset partition.
    if (const auto entered = sd::enter_delegated_scope(text("{}-{}.scope", name, ::getpid()), "-.slice", residents)) {
      host = isolation::Host::discover();
    } else {
      sd::log(sd::Level::warning, "cannot get a delegated cgroup: " + entered.error().message);
    }
  }
  return {isolation::Roots(std::move(host), name, std::move(residents)), state_dir + "/keeper.cgroups",
          [](const std::string& unit, const CpuSet& cpus) { return sd::set_allowed_cpus(unit, cpus.numbers()); }};
}

Result<Words> command_of(const std::string& state_dir, bool spawned) {
  Words command{TRY(os::sibling_program("bulkhead-keeper")), "--state-dir", state_dir};
  if (spawned) command.add("--spawned");
  return command;
}

Result<> start(const std::string& named_state_dir, bool spawned) {
  TRY(os::make_folders(named_state_dir, 0700));
  const std::string state_dir = TRY(os::absolute_path(named_state_dir));
  Words command = TRY(command_of(state_dir, spawned));
  os::Fd lock = TRY(lock_state(state_dir));
  isolation::Tree tree = open_tree(state_dir, spawned, false);
  tree.clear();
  // A keeper that ends in good order has ended its jobs, and removes its socket.
  if (os::exists(socket_path(state_dir))) isolation::KeeperTag(state_dir).kill_all();
  os::Fd listener = TRY(os::listen_at(socket_path(state_dir)));
  isolation::Spawner::Parts spawner = TRY(isolation::Spawner::Parts::create());

  Keeper keeper({state_dir, spawned, std::move(command), std::move(lock), std::move(listener), std::move(tree),
                 std::move(spawner)});
  TRY(keeper.take_handover());
  keeper.run();
  return {};
}

// A failure here ends every job, so `answer_check` has tried all that can fail.
Result<> resume(const std::string& state_dir, bool spawned, os::Fd state_file) {
  saved::Keeper state = TRY(read_state(state_file.get()));
  state_file.reset();
  Words command = TRY(command_of(state_dir, spawned));
  os::Fd spawner_program = TRY(isolation::Spawner::Parts::open_program());
  os::Pipe reports{os::Fd(state.supervisor.reports_read_end.number), os::Fd(state.supervisor.reports_write_end.number)};

  Keeper keeper({state_dir,
                 spawned,
                 std::move(command),
                 os::Fd(state.lock.number),
                 os::Fd(state.listener.number),
                 open_tree(state_dir, spawned, true),
                 {std::move(spawner_program), std::move(reports)}});
  keeper.resume(std::exchange(state, {}));
  keeper.run();
  return {};
}

Result<> serve(std::span<char*> words) {
  const Arguments arguments = TRY(Arguments::parse(words, kOptions, OptionPlace::anywhere));
  if (arguments.has("version")) return os::write_all(STDOUT_FILENO, text("bulkhead-keeper {}\n", version()));
  if (arguments.has("help")) {
    return os::write_all(STDOUT_FILENO,
                         "Usage: bulkhead-keeper --state-dir DIR\n\n"
                         "Runs jobs for bulkheadd. The daemon or systemd starts it.\n\n" +
                             describe_options(kOptions));
  }
  if (arguments.has("reopen-cgroup")) return isolation::reopen_unit_cgroup();
  if (arguments.has("check-state")) return answer_check();
  if (const auto folder = arguments.last("write-log")) {
    return be_log_process(*folder, TRY(parse_size(arguments.last("log-limit").value_or(""))));
  }
  if (!arguments.has("state-dir")) return fail("--state-dir is needed; bulkheadd or systemd starts this program");

  prepare_process(arguments.has("resume"));
  if (!arguments.has("resume")) return start(*arguments.last("state-dir"), arguments.has("spawned"));
  const auto state_file = parse_integer<int>(*arguments.last("resume"));
  if (!state_file) return fail("--resume takes the number of a descriptor");
  return resume(*arguments.last("state-dir"), arguments.has("spawned"), os::Fd(*state_file));
}

}  // namespace
}  // namespace bulkhead::keeper

int main(int count, char** words) {
  const auto served = bulkhead::keeper::serve({words, static_cast<std::size_t>(count)});
  if (!served) bulkhead::sd::log(bulkhead::sd::Level::error, served.error().message);
  bulkhead::sd::flush_log();
  return served ? 0 : 1;
}
