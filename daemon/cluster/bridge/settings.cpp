#include "cluster/bridge/settings.hpp"

#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cli/client/invocation.hpp"
#include "cluster/jetstream/cluster.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/base/version.hpp"
#include "common/config/config.hpp"
#include "common/os/file.hpp"

namespace bulkhead::bridge {
namespace {

constexpr auto kOptions = std::to_array<Option>({
    {"nats", 0, "URL", "the NATS servers, with commas between them"},
    {"creds", 0, "FILE", "the credentials for them: USER:PASSWORD, or a .creds file"},
    {"insecure", 0, nullptr, "do without credentials and TLS"},
    {"user", 0, "NAME", "whom jobs run as; root must name one"},
    {"pool", 'p', "POOL", "take the cluster's jobs for this pool; may be repeated"},
    {"socket", 0, "PATH", "the daemon's socket"},
    {"name", 0, "HOST", "what the cluster calls this host; its host name by default"},
    {"host-timeout", 0, "D", "how long it may be silent before its jobs with retries move; 1min by default"},
    {"queue", 0, "N", "the cluster's bound on each of these pools' unfinished jobs; 100000 at first"},
    {"metrics", 0, "ADDR|off", "where Prometheus scrapes; 127.0.0.1:9833 by default"},
    {"help", 'h', nullptr, "show this text"},
    {"version", 0, nullptr, "show the version"},
});

constexpr const char* kUsage =
    "Usage: bulkhead-bridge --nats URL (--creds FILE | --insecure) --user NAME --pool POOL... [OPTION]...\n\n"
    "Runs a cluster's jobs in this host's pools, in the foreground.\n\n";

Result<os::Account> choose_user(const std::optional<std::string>& name) {
  if (!name && ::geteuid() == 0) return fail("name the user whom jobs run as with --user; it may be root");
  const std::optional<uid_t> number = name ? parse_integer<uid_t>(*name) : ::geteuid();
  std::optional<os::Account> user = TRY(number ? os::find_account(*number) : os::find_account(*name));
  if (!user && number) user = {*number, *number == ::geteuid() ? ::getegid() : *number, text("{}", *number), "/"};
  if (!user) return fail("--user: there is no user {}", in_quotes(*name));
  if (::geteuid() != 0 && user->uid != ::geteuid()) return fail("--user: only root can run jobs as another user");
  return *user;
}

Result<std::string> read_secret(const std::string& path, const Settings& settings) {
  const os::Fd file = TRY(os::open_file(path, O_RDONLY));
  struct stat status {};
  ::fstat(file.get(), &status);
  // With an access list, the group's bits are its mask. Nothing can be kept from root.
  const bool is_users = status.st_uid == settings.user.uid && settings.user.uid != 0;
  if (S_ISREG(status.st_mode) && !settings.is_insecure && (is_users || (status.st_mode & (S_IRGRP | S_IROTH)) != 0)) {
    return fail("jobs might read the credentials in {}; give it to root with mode 600, and start the bridge as root",
                printable(path));
  }
  return cluster::read_credentials(file.get(), path);
}

Result<cluster::Access> choose_access(const Arguments& arguments, const Settings& settings) {
  if (!arguments.has("nats")) return fail("name the NATS servers with --nats URL");
  cluster::Access access{*arguments.last("nats")};
  const std::optional<std::string> path = arguments.last("creds");
  if (!settings.is_insecure) {
    if (access.urls.find('@') != std::string::npos) {
      return fail("jobs could read a password in --nats with ps; put it in a file for --creds");
    }
    if (!path) return fail("whoever can publish to NATS can run code here, so pass --creds FILE, or --insecure");
    TRY(cluster::check_private(access.urls));
  }
  if (path) access.credentials = TRY(read_secret(*path, settings));
  return access;
}

Result<> check_name(const char* option, const std::string& name) {
  if (cluster::is_name(name)) return {};
  return fail("--{}: {} is not 1 to 64 letters, digits, '_', '-' or '.'", option, in_quotes(name));
}

}  // namespace

Result<std::optional<Settings>> read_settings(std::span<char*> words) {
  const client::Invocation given{.arguments = TRY(Arguments::parse(words, kOptions, OptionPlace::anywhere))};
  const Arguments& arguments = given.arguments;
  if (arguments.has("help") || arguments.has("version")) {
    TRY(client::print(arguments.has("help") ? kUsage + describe_options(kOptions)
                                            : text("bulkhead-bridge {}\n", version())));
    return std::nullopt;
  }
  utsname system{};
  ::uname(&system);
  rlimit open_files{};
  ::getrlimit(RLIMIT_NOFILE, &open_files);
  Settings settings{.is_insecure = arguments.has("insecure"),
                    .user = TRY(choose_user(arguments.last("user"))),
                    .socket = arguments.last("socket"),
                    .host = arguments.last("name").value_or(system.nodename),
                    .host_timeout = TRY(given.limit("host-timeout")).value_or(1min),
                    .pools = arguments.all("pool"),
                    .queue_bound = TRY(given.integer("queue", 1, 10'000'000)),
                    .metrics = {"127.0.0.1:9833"},
                    .open_files = open_files.rlim_cur};
  settings.access = TRY(choose_access(arguments, settings));
  if (const auto address = arguments.last("metrics")) settings.metrics = TRY(config::parse_metrics(*address));
  if (settings.host_timeout < 1s || settings.host_timeout > 24h) return fail("--host-timeout must be from 1s to 24h");

  if (settings.pools.empty()) return fail("name the pools that take the cluster's jobs with --pool");
  settings.pools.insert(settings.pools.end(), arguments.operands().begin(), arguments.operands().end());
  std::ranges::sort(settings.pools);
  settings.pools.erase(std::unique(settings.pools.begin(), settings.pools.end()), settings.pools.end());
  for (const std::string& pool : settings.pools) TRY(check_name("pool", pool));
  TRY(check_name("name", settings.host));
  return settings;
}

Result<> become_user(const os::Account& user) {
  const bool has_changed = ::geteuid() == user.uid || (::initgroups(user.name.c_str(), user.gid) == 0 &&
                                                       ::setgid(user.gid) == 0 && ::setuid(user.uid) == 0);
  if (!has_changed || ::prctl(PR_SET_DUMPABLE, 0) != 0) return fail_errno("cannot become user {}", user.name);
  return {};
}

}  // namespace bulkhead::bridge
