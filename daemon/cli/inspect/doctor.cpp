// Checks the host and the daemon, and changes neither.
#include <linux/capability.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "cli/client/versions.hpp"
#include "cli/inspect/commands.hpp"
#include "cli/output/table.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/base/version.hpp"
#include "common/config/config.hpp"
#include "common/os/confinement.hpp"
#include "common/os/file.hpp"
#include "common/os/procfs.hpp"
#include "common/systemd/manager.hpp"
#include "keeper/cgroups/cgroup.hpp"
#include "keeper/cgroups/host.hpp"

namespace bulkhead::client {
namespace {

BULKHEAD_ENUM(Health, ok, warning, fault)

struct Check {
  std::string check;
  Health result = Health::ok;
  std::string detail;
  std::optional<std::string> cure;
  BULKHEAD_FIELDS(check, result, detail, cure)
};

constexpr const char* kUseV2 = "boot with systemd.unified_cgroup_hierarchy=1";
constexpr Duration kPatienceForAProbe = 15s;

Check check_kernel() {
  utsname names{};
  ::uname(&names);
  const std::string release = names.release;
  if (::strverscmp(release.c_str(), "5.14") >= 0) return {"kernel", Health::ok, "Linux " + release};
  return {"kernel", Health::fault, text("Linux {} cannot kill a cgroup", release), "install Linux 5.14 or newer"};
}

Check check_layout(const isolation::Host& host) {
  if (!host.unified) return {"cgroups", Health::fault, "no cgroup v2 hierarchy is mounted", kUseV2};
  if (!host.is_hybrid()) return {"cgroups", Health::ok, "v2"};
  return {"cgroups", Health::ok, "hybrid; everything but reserve_cpus, io_max and users' own daemons works"};
}

// The cgroup below which a daemon that this user starts would work.
isolation::Cgroup home_of_a_daemon(const isolation::Cgroup& own) {
  if (!sd::host_runs_systemd()) return own;
  return {own.mount, ::geteuid() == 0 ? "" : text("/user.slice/user-{0}.slice/user@{0}.service", ::geteuid()), true};
}

Check check_delegation(const isolation::Host& host) {
  std::vector<std::string_view> missing;
  for (const isolation::Controller controller : kValues<isolation::Controller>) {
    if (controller == isolation::Controller::io) continue;  // Only `io_max` needs it, and says so.
    const auto& legacy = host.legacy[controller];
    const auto home = legacy || !host.unified ? legacy : home_of_a_daemon(*host.unified);
    const bool usable = home && ::access(home->path().c_str(), W_OK) == 0 &&
                        (legacy || isolation::lists_controller(home->file("cgroup.controllers"), controller));
    if (!usable) missing.push_back(name_of(controller));
  }
  if (missing.empty())
    return {"delegation", Health::ok, "a daemon that you start can have cpuset, cpu, pids and memory"};
  const char* cure = ::geteuid() == 0 ? "give this container a writable cgroup file system with those controllers"
                     : host.is_hybrid() || !sd::host_runs_systemd()
                         ? "run bulkheadd as root, or set `isolation: best-effort`"
                         : "have root add `Delegate=cpu cpuset io memory pids` with `systemctl edit user@.service`";
  return {"delegation", Health::warning, "a daemon that you start cannot have " + join(missing, ", "), cure};
}

Check check_pressure() {
  if (os::read_file("/proc/pressure/cpu")) return {"PSI", Health::ok, "the kernel reports stalls"};
  return {"PSI", Health::warning, "the kernel reports no stalls, which tiers and most pressure alerts need",
          "boot with psi=1"};
}

// Root lacks these in most containers.
void check_capabilities(pid_t keeper, std::vector<Check>& checks) {
  const auto process = os::status_of(keeper);
  if (!process || process->name != "bulkhead-keeper" || os::user_of(keeper) != 0U) return;
  std::vector<std::string> missing;
  if (!os::has_capability(keeper, CAP_SYS_PTRACE)) missing.emplace_back("CAP_SYS_PTRACE");
  if (!os::has_capability(keeper, CAP_SYS_NICE)) missing.emplace_back("CAP_SYS_NICE");
  if (missing.empty()) return;
  checks.push_back(
      {"capabilities", Health::warning,
       text("the keeper lacks {}, so other users' `run` fails where the job must be the client's child, as "
            "at a terminal",
            join(missing, " and ")),
       "give its container that, as with --cap-add"});
}

void check_daemon(const api::Status::Out& status, const Connection& connection, std::vector<Check>& checks) {
  const std::string its_version = describe_version(status.version);
  checks.push_back({"daemon", Health::ok, text("version {} answers on {}", its_version, connection.path())});
  if (status.version != version()) {
    checks.push_back({"version", Health::warning, text("the daemon is {}, and this client {}", its_version, version()),
                      is_older_than_client(status.version) ? connection.how_to_restart()
                                                           : "use the client that was installed with the daemon"});
  }
  if (!status.keeper_pid || status.keeper_is_silent) {
    checks.push_back({"keeper", Health::fault, status.keeper_pid ? "it does not answer" : "it is not running",
                      "read `journalctl -u bulkhead -u bulkhead-pools`"});
  }
  if (status.keeper_pid) check_capabilities(*status.keeper_pid, checks);
  if (status.ends_at_logout) {
    checks.push_back({"logout", Health::warning,
                      "the daemon stops when its user logs out, which cancels its running jobs",
                      "run `loginctl enable-linger` as that user"});
  }
  if (status.store_error) checks.push_back({"store", Health::fault, *status.store_error, "see `bulkhead alerts`"});

  const std::size_t before = checks.size();
  for (const api::Pool& pool : status.pools) {
    for (const api::Shortfall& shortfall : pool.shortfalls) {
      const std::string cause = shortfall.cause ? ": " + *shortfall.cause : "";
      checks.push_back({"delegation", Health::warning,
                        text("pool '{}' lacks {}{}", pool.name, shortfall.request, cause),
                        shortfall.cure.value_or("see `bulkhead status`")});
    }
  }
  if (checks.size() == before)
    checks.push_back({"delegation", Health::ok, "the daemon has all that its pools ask for"});
}

// The other kinds tell of a load, under which all still works.
Health health_under(AlertKind kind) {
  const bool is_broken = kind == AlertKind::circuit_open || kind == AlertKind::isolation || kind == AlertKind::worker ||
                         kind == AlertKind::store;
  return is_broken ? Health::fault : Health::warning;
}

CpuSet cpus_of(const api::Pool& pool) { return CpuSet::parse(pool.cpus).value_or(CpuSet()); }

Result<Check> check_siblings(const std::vector<api::Pool>& pools) {
  std::vector<std::string> splits;
  for (const config::Topology::Core& core : TRY(config::Topology::discover(isolation::online_cpus())).cores) {
    std::map<std::string, std::string> owners;  // Pools that share all their CPUs anyway count once.
    for (const api::Pool& pool : pools) {
      if (!(cpus_of(pool) & core.cpus).empty()) owners.emplace(pool.cpus, pool.name);
    }
    if (owners.size() < 2) continue;
    splits.push_back(text("CPUs {} are one core, which '{}' and '{}' share", core.cpus.to_string(),
                          owners.begin()->second, owners.rbegin()->second));
  }
  if (splits.empty()) return Check{"SMT", Health::ok, "no core is split between pools"};
  return Check{"SMT", Health::warning, shorten(join(splits, "; "), 400),
               "give each pool whole cores; `lscpu -e` lists them"};
}

// A pool that is busy or ailing is left alone: a probe would wait, count for its breaker, or run its fallback.
std::optional<std::string> reason_not_to_probe(const api::Pool& pool) {
  if (pool.state != PoolState::active) return text("it is {}", name_of(pool.state));
  if (pool.held) return "it is held: " + *pool.held;
  if (pool.circuit != Circuit::closed) return "its circuit is not closed";
  if (pool.slots_held + pool.waiting + pool.queued >= pool.concurrency) return "it is full";
  return std::nullopt;
}

// With a connection of its own, whose end cancels a probe that hangs.
Result<api::Run::Out> run_probe(const Invocation& invocation, const std::string& pool) {
  api::Run::In request;
  request.pool = pool;
  request.argv = {"grep", "Cpus_allowed_list", "/proc/self/status"};
  Connection connection = TRY(invocation.connect());
  connection.channel().send(protocol::request_message<api::Run>(request));
  if (!connection.is_answered_within(kPatienceForAProbe)) {
    return Failure(Error{"a probe job did not end within " + format_duration(kPatienceForAProbe), ETIMEDOUT});
  }
  const auto reply = TRY(connection.receive());
  if (!reply) return Failure(Error{"the daemon went away during a probe job", ECONNRESET});
  return Connection::decode<api::Run>(*reply);
}

Check probe(const Invocation& invocation, const api::Pool& pool) {
  const std::string name = "pool " + pool.name;
  if (const auto reason = reason_not_to_probe(pool)) {
    return {name, Health::warning, "it was not probed, since " + *reason, "see `bulkhead top`"};
  }
  const auto reply = run_probe(invocation, pool.name);
  const bool is_refused = !reply && reply.error().number < 0;
  if (is_refused) {
    return {name, Health::warning, "it was not probed: " + reply.error().message,
            "run doctor again as a user whose jobs the pool takes"};
  }
  if (!reply) return {name, Health::fault, reply.error().message, "see `bulkhead top` and the daemon's log"};
  if (reply->job->outcome != Outcome::succeeded) {
    return {name, Health::fault, "a probe job failed: " + reply->job->reason.value_or(reply->stderr.data),
            text("see `bulkhead why {}`", reply->job->id)};
  }
  const std::string& line = reply->stdout.data;
  const std::string_view seen = trim(std::string_view(line).substr(line.find(':') + 1));
  const std::string borrowable = pool.borrowable_cpus.value_or("");
  const std::string expected = (cpus_of(pool) | CpuSet::parse(borrowable).value_or(CpuSet())).to_string();
  if (seen == expected) {
    const std::string borrowed = text(", of which it borrows {} from {}", borrowable, join(pool.borrows_from, ", "));
    return {name, Health::ok, text("a probe job ran on CPUs {}{}", seen, borrowable.empty() ? "" : borrowed)};
  }
  return {name, Health::fault, text("a probe job had CPUs {}, not {}", seen, expected),
          "see `bulkhead alerts`, and bring back the CPUs or change the pool's"};
}

// That of a daemon that this user starts, since some of what is valid depends on who reads the file.
std::string own_configuration() {
  if (::geteuid() == 0) return "/etc/bulkhead/bulkhead.yaml";
  const char* folder = std::getenv("XDG_CONFIG_HOME");
  if (folder != nullptr && *folder == '/') return text("{}/bulkhead/bulkhead.yaml", folder);
  const char* home = std::getenv("HOME");
  return home != nullptr ? text("{}/.config/bulkhead/bulkhead.yaml", home) : "";
}

void check_configuration(std::vector<Check>& checks) {
  const std::string path = own_configuration();
  if (!os::exists(path)) return;
  const auto draft = config::Draft::load(path);
  if (!draft)
    checks.push_back({"configuration", Health::fault, draft.error().message, "mend it; the next start would fail"});
}

const char* cure_for_silence(const Error& error) {
  if (error.number == ETIMEDOUT) return "mend what its log says, and restart it";
  if (!sd::host_runs_systemd() && error.number != EACCES) return "run bulkheadd; if it fails, it says why";
  if (::geteuid() == 0) return "`systemctl enable --now bulkhead`; if it fails, `journalctl -u bulkhead` says why";
  if (error.number == EACCES) return "have root run `adduser $USER bulkhead`, and log in again";
  return "start your own with `systemctl --user enable --now bulkhead`, or ask root to run `systemctl enable --now "
         "bulkhead`";
}

Result<std::vector<Check>> examine(const Invocation& invocation) {
  const isolation::Host host = isolation::Host::discover();
  std::vector<Check> checks{check_kernel(), check_layout(host), check_pressure()};
  check_configuration(checks);
  auto connection = invocation.connect();
  const auto status = connection ? connection->call<api::Status>({}) : Failure(connection.error());
  if (!status) {
    checks.insert(checks.end(), {check_delegation(host),
                                 {"daemon", Health::fault, status.error().message, cure_for_silence(status.error())}});
    return checks;
  }
  check_daemon(*status, *connection, checks);
  for (const api::Alert& alert : TRY(connection->call<api::Alerts>({})).alerts) {
    checks.push_back({std::string(name_of(alert.kind)), health_under(alert.kind), alert.message, alert.next_step});
  }
  checks.push_back(TRY(check_siblings(status->pools)));
  if (status->keeper_is_silent) return checks;
  for (const api::Pool& pool : status->pools) checks.push_back(probe(invocation, pool));
  return checks;
}

}  // namespace

Result<int> doctor(const Invocation& invocation) {
  const std::vector<Check> checks = TRY(examine(invocation));
  Table table;
  for (const Check& check : checks) {
    table.add({std::string(name_of(check.result)), check.check, check.detail});
    if (check.cure) table.add({"", "", "cure: " + *check.cure});
  }
  TRY(invocation.wants_json() ? print_json(checks) : print(table.take()));
  return std::ranges::count(checks, Health::fault, &Check::result) > 0 ? 1 : 0;
}

}  // namespace bulkhead::client
