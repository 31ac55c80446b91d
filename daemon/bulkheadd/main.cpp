// bulkheadd: admission, queues, alerts, the store and the metrics. Its keeper runs the jobs.
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "bulkheadd/daemon.hpp"
#include "common/base/options.hpp"
#include "common/base/text.hpp"
#include "common/base/version.hpp"
#include "common/os/file.hpp"
#include "common/os/socket.hpp"
#include "common/os/wakeup_latency.hpp"

namespace bulkhead::server {
namespace {

constexpr auto kOptions = std::to_array<Option>({
    {"config", 0, "FILE", "the configuration; without one there is a single shared pool"},
    {"socket", 0, "PATH", "where clients connect"},
    {"state-dir", 0, "DIR", "where jobs and their output are stored"},
    {"metrics", 0, "ADDR|off", "where Prometheus scrapes"},
    {"check", 0, nullptr, "validate the configuration and exit"},
    {"external-keeper", 0, nullptr, "systemd runs the keeper: do not start or stop it"},
    {"help", 'h', nullptr, "show this text"},
    {"version", 0, nullptr, "show the version"},
});

constexpr const char* kUsage =
    "Usage: bulkheadd [OPTION]...\n\n"
    "Runs jobs in isolated pools, in the foreground. SIGHUP reloads the configuration.\n\n";

// Root has the system's folders, and any other user those of the XDG specification.
Result<std::string> own_folder(const char* system, const char* variable, const char* below_home) {
  if (::geteuid() == 0) return system;
  const char* set = std::getenv(variable);
  const char* home = std::getenv("HOME");
  if (set != nullptr && *set == '/') return text("{}/bulkhead", set);
  if (home != nullptr) return text("{}/{}/bulkhead", home, below_home);
  const User owner = find_user(::geteuid());
  if (owner.lookup_error) return fail("HOME is not set, and {}", *owner.lookup_error);
  return text("{}/{}/bulkhead", owner.home, below_home);
}

// The folder must exist, but not the file.
Result<std::string> make_absolute(const std::string& path) {
  return text("{}/{}", TRY(os::absolute_path(os::parent_of(path))), path.substr(path.rfind('/') + 1));
}

Result<Endpoint> open_endpoint(const std::optional<std::string>& chosen) {
  const std::string path = chosen.value_or(::geteuid() == 0 ? os::kSystemSocket : os::user_socket());
  if (path.empty())
    return fail(
        "there is no place for the socket: pass --socket, set XDG_RUNTIME_DIR, or run `loginctl enable-linger`");
  TRY(os::make_folders(os::parent_of(path), 0755));
  return Endpoint::open(path.starts_with('/') ? path : TRY(make_absolute(path)));
}

// Those that a running daemon has reserved are no longer ours, but would be the file's.
CpuSet cpus_to_check_against() {
  CpuSet cpus(os::permitted_cpus());
  for (const std::string& name : os::list_folder("/sys/fs/cgroup", os::Entries::folders)) {
    const auto read = [&](const char* knob) {
      return os::read_file(text("/sys/fs/cgroup/{}/{}", name, knob)).value_or("");
    };
    if (!name.starts_with("bulkhead") || read("cpuset.cpus.partition") != "root\n") continue;
    cpus = cpus | CpuSet::parse(trim(read("cpuset.cpus"))).value_or(CpuSet());
  }
  return cpus;
}

Result<> check(const config::Draft& draft) {
  const Config config =
      TRY(draft.place(TRY(config::Topology::discover(cpus_to_check_against(), CpuSet(os::avoided_cpus())))));
  std::string summary;
  for (const PoolSpec& pool : config.pools) {
    const Limits& limits = pool.limits;
    summary += text("pool '{}': CPUs {}{}", pool.name, limits.cpus.to_string(), limits.dedicated ? "" : " (shared)");
    if (limits.borrow) summary += ", borrows " + (limits.borrow->empty() ? "them" : limits.borrow->to_string());
    summary += text(", concurrency {}, queue {}", pool.concurrency, pool.queue);
    summary += limits.io_max.empty() ? "\n" : text(", {}\n", limits.describe_io());
  }
  return os::write_all(STDOUT_FILENO, summary);
}

// A daemon that has run is not taken apart: its threads may be blocked, and its clients' jobs must not be cancelled.
[[noreturn]] void leave(const Result<>& result) {
  if (!result) sd::log(sd::Level::error, result.error().message);
  sd::flush_log();
  std::exit(result ? 0 : 1);
}

Result<> serve(std::span<char*> words) {
  const Arguments arguments = TRY(Arguments::parse(words, kOptions, OptionPlace::anywhere));
  if (arguments.has("help")) return os::write_all(STDOUT_FILENO, kUsage + describe_options(kOptions));
  if (arguments.has("version")) return os::write_all(STDOUT_FILENO, text("bulkheadd {}\n", version()));
  if (!arguments.operands().empty())
    return fail("unexpected {}; name the file with --config", in_quotes(arguments.operands().front()));

  Daemon::Setup setup{.external_keeper = arguments.has("external-keeper")};
  const std::optional<std::string> file = arguments.last("config");
  setup.source = {file ? *file : TRY(own_folder("/etc/bulkhead", "XDG_CONFIG_HOME", ".config")) + "/bulkhead.yaml",
                  file.has_value()};
  setup.draft = TRY(setup.source.load());
  const Settings& settings = setup.draft.settings();
  setup.metrics = arguments.has("metrics") ? TRY(config::parse_metrics(*arguments.last("metrics"))) : settings.metrics;
  if (arguments.has("check")) return check(setup.draft);

  const std::optional<std::string> named =
      arguments.has("state-dir") ? arguments.last("state-dir") : settings.state_dir;
  const std::string state_dir = named ? *named : TRY(own_folder("/var/lib/bulkhead", "XDG_STATE_HOME", ".local/state"));
  TRY(os::make_folders(state_dir, 0700));
  setup.state_dir = TRY(os::absolute_path(state_dir));
  const auto lock = os::lock_file(setup.state_dir + "/daemon.lock");
  if (!lock && lock.error().number == EAGAIN)
    return fail("another bulkheadd is using the state folder {}", printable(setup.state_dir));
  if (!lock) return Failure(lock.error());
  setup.ids = TRY(store::IdFile::open(setup.state_dir));

  sigset_t handled;
  ::sigemptyset(&handled);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGCHLD, SIGPIPE, SIGXFSZ}) ::sigaddset(&handled, signal);
  ::sigprocmask(SIG_BLOCK, &handled, nullptr);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));  // If it were ignored, we could not wait for the keeper.

  setup.endpoint = TRY(open_endpoint(arguments.has("socket") ? arguments.last("socket") : settings.socket));
  setup.leases = TRY(store::LeaseFile::open(setup.endpoint.path + ".leases", this_boot()));
  os::lower_wakeup_latency();
  Daemon daemon(std::move(setup));
  leave(daemon.run());
}

}  // namespace
}  // namespace bulkhead::server

int main(int count, char** words) {
  bulkhead::os::fill_standard_fds();
  ::umask(022);
  bulkhead::server::leave(bulkhead::server::serve({words, static_cast<std::size_t>(count)}));
}
