// bulkhead-keeper: the parent of every job, and the only writer of the cgroup tree.
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "base/options.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "keeper/keeper.hpp"
#include "os/file.hpp"
#include "os/socket.hpp"
#include "os/wakeup_latency.hpp"
#include "systemd/log.hpp"
#include "systemd/manager.hpp"

namespace bulkhead::keeper {
namespace {

constexpr auto kOptions = std::to_array<Option>({
    {"state-dir", 0, "DIR", "the daemon's state folder"},
    {"spawned", 0, nullptr, "a daemon started it; exit when there is neither a daemon nor a job"},
    {"reopen-cgroup", 0, nullptr, "only make the unit's cgroup ready for the next keeper; for ExecStopPost="},
    {"help", 'h', nullptr, "show this text"},
    {"version", 0, nullptr, "show the version"},
});

// Jobs inherit the keeper's state, so it takes on nothing from whoever started it.
void prepare_process() {
  os::fill_standard_fds();
  ::close_range(STDERR_FILENO + 1, ~0U, 0);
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

isolation::Tree open_tree(const std::string& state_dir, bool spawned) {
  const std::string name = text("bulkhead-{:08x}", checksum(state_dir) & 0xffff'ffffU);
  std::vector<int> residents{::getpid()};
  const auto own_cgroup = isolation::unified_cgroup_of(::getpid());
  if (spawned && isolation::unified_cgroup_of(::getppid()) == own_cgroup) residents.push_back(::getppid());

  isolation::Host host = isolation::Host::discover();
  const bool settled = own_cgroup.value_or("").ends_with(name + "/keeper") || host.is_ours_alone(residents);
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
  if (!arguments.has("state-dir")) return fail("--state-dir is needed; bulkheadd or systemd starts this program");

  prepare_process();
  TRY(os::make_folders(*arguments.last("state-dir"), 0700));
  const std::string state_dir = TRY(os::absolute_path(*arguments.last("state-dir")));
  const std::string program = TRY(os::sibling_program("bulkhead-keeper"));
  const os::Fd lock = TRY(lock_state(state_dir));
  const bool spawned = arguments.has("spawned");
  isolation::Tree tree = open_tree(state_dir, spawned);
  os::Fd listener = TRY(os::listen_at(socket_path(state_dir)));
  isolation::Launcher launcher(TRY(isolation::Spawner::create()));
  Handover handover = TRY(Handover::take(state_dir));

  Keeper keeper(
      {state_dir, spawned, program, std::move(listener), std::move(tree), std::move(launcher), std::move(handover)});
  if (TRY(keeper.run()) == Keeper::Exit::stop) return {};
  sd::log(sd::Level::info, "becoming the keeper that is now installed");
  sd::flush_log();
  ::execv(program.c_str(), words.data());
  return fail_errno("cannot run {}", program);
}

}  // namespace
}  // namespace bulkhead::keeper

int main(int count, char** words) {
  const auto served = bulkhead::keeper::serve({words, static_cast<std::size_t>(count)});
  if (!served) bulkhead::sd::log(bulkhead::sd::Level::error, served.error().message);
  bulkhead::sd::flush_log();
  return served ? 0 : 1;
}
