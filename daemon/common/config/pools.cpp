#include "common/config/pools.hpp"

#include <unistd.h>

#include "common/base/units.hpp"
#include "common/config/accounts.hpp"
#include "common/config/borrowing.hpp"
#include "common/config/disks.hpp"
#include "common/config/keys.hpp"
#include "common/config/resources.hpp"

namespace bulkhead::config {
namespace {

constexpr std::size_t kMostPools = 1000;
constexpr std::size_t kLongestName = 64;
constexpr unsigned kMostPids = 4'194'304;  // The kernel's PID_MAX_LIMIT.
constexpr unsigned kHighestWeight = 10'000;
constexpr unsigned kMostResults = 1'000'000;
constexpr unsigned kMostCalls = 1'000'000'000;

Result<Duration> read_timeout(const Value& value) {
  const Duration timeout = TRY(read_duration(value));
  if (timeout == 0s) return value.refuse("a timeout must be above zero; for no limit write none");
  return timeout;
}

Result<std::uint64_t> read_memory(const Value& value) { return read_size(value, kLeastMemory); }
Result<unsigned> read_quota(const Value& value) { return read_percentage(value, 100 * CpuSet::kLimit); }
Result<unsigned> read_rate(const Value& value) { return read_percentage(value, 100); }

template <NamedEnum E>
Result<E> read_enum(const Value& value) {
  return kValues<E>[TRY(read_choice(value, kNames<E>))];
}

constexpr auto kAllowKeys = std::to_array<Key<AllowList>>({
    {"users", into<read_users, &AllowList::users>},
    {"groups", into<read_groups, &AllowList::groups>},
});

Result<AllowList> read_allow(const Value& value) {
  AllowList allow = TRY(read_keys(value, kAllowKeys));
  if (allow.users.empty() && allow.groups.empty()) {
    return value.refuse("names nobody; list users or groups, or leave the key out to admit all");
  }
  return allow;
}

Result<std::vector<int>> read_statuses(const Value& value) {
  std::vector<int> statuses;
  if (value.says("none")) return statuses;
  for (const Value& item : value.items()) statuses.push_back(static_cast<int>(TRY(read_number(item, 1, 255))));
  return statuses;
}

constexpr auto kBreakerKeys = std::to_array<Key<BreakerSpec>>({
    {"failure_rate", into<read_rate, &BreakerSpec::failure_rate>},
    {"min_jobs", into<read_count<1, kMostResults>, &BreakerSpec::min_jobs>},
    {"window", into<read_period, &BreakerSpec::window>},
    {"open_for", into<read_period, &BreakerSpec::open_for>},
    {"probes", into<read_count<1, kMostSlots>, &BreakerSpec::probes>},
    {"ignore", into<read_statuses, &BreakerSpec::ignore>},
});

Result<std::optional<BreakerSpec>> read_breaker(const Value& value) {
  if (value.is(Node::Kind::map)) return TRY(read_keys(value, kBreakerKeys));
  const Result<bool> on = value.says("none") ? false : read_flag(value);
  if (!on) return value.expected(text("on, off or a map of keys ({})", join(names_in(kBreakerKeys), ", ")));
  return *on ? std::optional(BreakerSpec{}) : std::nullopt;
}

Result<std::vector<Outcome>> read_triggers(const Value& value) {
  constexpr std::array kTriggers{Outcome::rejected, Outcome::expired, Outcome::timed_out, Outcome::failed,
                                 Outcome::out_of_memory};
  std::array<std::string_view, kTriggers.size()> names;
  std::ranges::transform(kTriggers, names.begin(), name_of<Outcome>);
  std::vector<Outcome> when;
  for (const Value& item : value.items()) {
    const Outcome outcome = kTriggers[TRY(read_choice(item, names))];
    if (std::ranges::count(when, outcome) == 0) when.push_back(outcome);
  }
  if (when.empty()) return value.refuse("is empty; list some of {}", join(names, ", "));
  return when;
}

constexpr auto kFallbackKeys = std::to_array<Key<FallbackSpec>>({
    {"command", into<read_command, &FallbackSpec::command>},
    {"when", into<read_triggers, &FallbackSpec::when>},
    {"concurrency", into<read_count<1, kMostSlots>, &FallbackSpec::concurrency>},
    {"timeout", into<read_period, &FallbackSpec::timeout>},
});

Failure lacks_command(const Value& value) {
  return value.refuse("needs a command, as in command: [/usr/bin/program, argument]");
}

Result<FallbackSpec> read_fallback(const Value& value) {
  FallbackSpec fallback = TRY(read_keys(value, kFallbackKeys));
  if (fallback.command.empty()) return lacks_command(value);
  return fallback;
}

struct WorkerDraft : WorkerSpec {
  std::optional<Account> account;
};

constexpr auto kWorkerKeys = std::to_array<Key<WorkerDraft>>({
    {"command", into<read_command, &WorkerSpec::command>},
    {"user", into<read_account, &WorkerDraft::account>},
    {"min", into<read_count<0, kMostSlots>, &WorkerSpec::min>},
    {"idle_timeout", into<read_period, &WorkerSpec::idle_timeout>},
    {"max_calls", into<or_none<read_count<1, kMostCalls>>, &WorkerSpec::max_calls>},
});

Result<WorkerSpec> read_worker(const Value& value) {
  WorkerDraft worker = TRY(read_keys(value, kWorkerKeys));
  if (worker.command.empty()) return lacks_command(value);
  if (!worker.account && ::geteuid() == 0) {
    return value.refuse("needs a user to run as, since the daemon is root; add user: NAME");
  }
  const Account account = worker.account ? *worker.account : TRY(own_account(value));
  worker.identity = account.identity;
  worker.user = account.name;
  worker.home = account.home;
  return static_cast<const WorkerSpec&>(worker);
}

Result<> read_queue_timeout(const Value& value, PoolDraft& pool) {
  pool.queue_timeout = TRY(or_none<read_timeout>(value));
  pool.waits_are_unbounded = !pool.queue_timeout;
  return {};
}

constexpr auto kPoolKeys = std::to_array<Key<PoolDraft>>({
    {"cpus", into<read_cpus, &PoolSpec::limits, &Limits::cpus>},
    {"cpu_count", into<read_count<1, CpuSet::kLimit>, &PoolDraft::cpu_count>},
    {"concurrency", into<read_count<1, kMostSlots>, &PoolDraft::stated_concurrency>},
    {"queue", into<read_count<0, kLongestQueue>, &PoolSpec::queue>},
    {"timeout", into<or_none<read_timeout>, &PoolSpec::timeout>},
    {"queue_timeout", read_queue_timeout},
    {"kill_grace", into<read_duration, &PoolSpec::kill_grace>},
    {"leftovers", into<read_enum<LeftoverRule>, &PoolSpec::leftovers>},
    {"linger", into<read_duration, &PoolSpec::linger>},
    {"alert_after", into<read_period, &PoolSpec::alert_after>},
    {"pids", into<read_count<1, kMostPids>, &PoolSpec::limits, &Limits::pids>},
    {"memory", into<or_none<read_memory>, &PoolSpec::limits, &Limits::memory>},
    {"job_memory", into<or_none<read_memory>, &PoolSpec::limits, &Limits::job_memory>},
    {"cpu_quota", into<or_none<read_quota>, &PoolSpec::limits, &Limits::cpu_quota>},
    {"cpu_weight", into<or_none<read_count<1, kHighestWeight>>, &PoolSpec::limits, &Limits::cpu_weight>},
    {"borrow", read_borrow},
    {"io_max", into<read_io_max, &PoolSpec::limits, &Limits::io_max>},
    {"allow", into<read_allow, &PoolSpec::allow>},
    {"tier", into<read_enum<Tier>, &PoolSpec::tier>},
    {"setuid", into<read_flag, &PoolSpec::setuid>},
    {"spawn_for_sandboxes", into<read_flag, &PoolSpec::spawn_for_sandboxes>},
    {"breaker", into<read_breaker, &PoolSpec::breaker>},
    {"fallback", into<or_none<read_fallback>, &PoolSpec::fallback>},
    {"worker", into<or_none<read_worker>, &PoolSpec::worker>},
    {"resources", into<read_resources, &PoolSpec::resources>},
});

// The name becomes part of a cgroup's path and of a metric's label.
bool is_pool_name(std::string_view name) {
  constexpr std::string_view kAllowed = "_-.0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  return !name.empty() && name.size() <= kLongestName && name.find_first_not_of(kAllowed) == std::string::npos &&
         name.find_first_of("_-.") != 0;
}

Spot spot_of(const Value& map, std::string_view key) { return map.find(key).value_or(map); }

Result<> check_limits(const PoolDraft& pool, const Value& value) {
  const Limits& limits = pool.limits;
  if (pool.cpu_count && !limits.cpus.empty()) {
    return pool.cpus_spot.refuse("the pool has cpus as well, on line {}; keep one", spot_of(value, "cpus").line);
  }
  if (limits.memory && limits.job_memory > limits.memory) {
    return spot_of(value, "job_memory")
        .refuse("{} is more than the whole pool's memory; at most {} is allowed", format_size(*limits.job_memory),
                format_size(*limits.memory));
  }
  return {};
}

Result<PoolDraft> read_pool(const Value& value, const std::string& name) {
  if (!is_pool_name(name)) {
    return value.refuse("a pool's name is 1 to {} letters, digits, '_', '-' or '.', and starts with a letter or digit",
                        kLongestName);
  }
  if (value.is(Node::Kind::scalar) && std::ranges::count(names_in(kPoolKeys), name) > 0) {
    return value.refuse("this is a key of a pool; indent it further, below the pool's name");
  }
  PoolDraft pool = value.is(Node::Kind::null) ? PoolDraft{} : TRY(read_keys(value, kPoolKeys));
  pool.name = name;
  pool.host_memory = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  pool.cpus_spot = spot_of(value, pool.cpu_count ? "cpu_count" : "cpus");
  if (const auto worker = value.find("worker")) pool.worker_min_spot = spot_of(*worker, "min");
  TRY(check_limits(pool, value));
  return pool;
}

}  // namespace

Result<std::vector<PoolDraft>> read_pools(const Value& value) {
  TRY(check_map(value, "pools", kMostPools, "general: {}"));
  if (value.node->children.empty()) return value.refuse("has no pools; give one, such as general: {{}}");
  std::vector<PoolDraft> pools;
  for (const Node::Child& child : value.node->children) pools.push_back(TRY(read_pool(value.child(child), child.key)));
  TRY(check_items_are_unshared(pools, value));
  return pools;
}

}  // namespace bulkhead::config
