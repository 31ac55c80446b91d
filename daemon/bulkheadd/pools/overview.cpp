#include "bulkheadd/pools/overview.hpp"

#include <unistd.h>

#include "bulkheadd/pools/isolation_view.hpp"
#include "common/base/version.hpp"
#include "common/systemd/login.hpp"
#include "core/wording/reasons.hpp"

namespace bulkhead::server {
namespace {

std::optional<double> pressure(const std::optional<policy::Rates::Stalled>& stalled) {
  return stalled ? std::optional(stalled->some) : std::nullopt;
}

std::vector<api::Resource> resources_of(const policy::Pool& pool) {
  std::vector<api::Resource> resources;
  for (const ResourceSpec& spec : pool.spec().resources) {
    api::Resource& resource = resources.emplace_back(api::Resource{spec.name, spec.items, {}});
    for (const std::string& item : spec.items) {
      if (pool.holdings().holder_of({spec.name, item}) != nullptr) resource.held.push_back(item);
    }
  }
  return resources;
}

std::uint64_t claimed_memory_of(const policy::Pool& pool) { return pool.holdings().of_all().memory; }

}  // namespace

api::Pool Overview::view_of(const policy::Pool& pool) const {
  const Instant now = clock_now();
  const Statistics::Figures& figures = statistics.of(pool.name());
  api::Pool view{.name = pool.name(),
                 .cpus = pool.spec().limits.cpus.to_string(),
                 .concurrency = pool.concurrency(),
                 .queue = pool.queue(),
                 .configured_concurrency = pool.spec().concurrency,
                 .configured_queue = pool.spec().queue,
                 .running = pool.active(),
                 .waiting = pool.waiting(),
                 .queued = pool.queued(),
                 .fallbacks = pool.fallbacks(),
                 .slots_held = pool.slots_held(),
                 .claimed_memory_bytes = claimed_memory_of(pool),
                 .resources = resources_of(pool),
                 .state = pool.state(),
                 .circuit = pool.breaker.circuit(),
                 .tier = pool.spec().tier,
                 .oldest_wait_seconds = pool.oldest_wait(now),
                 .wait_p50_seconds = figures.waits.percentile(50),
                 .wait_p99_seconds = figures.waits.percentile(99),
                 .run_p50_seconds = figures.runs.percentile(50),
                 .run_p99_seconds = figures.runs.percentile(99)};
  if (const WorkerPool* workers = worker_pools.find(view.name)) {
    view.workers = workers->size();
    view.worker_list = workers->views();
  }
  if (const auto hold = wording::describe_hold(pools, pool, now)) view.held = hold->cause;
  if (const policy::Rates* rates = pool.gauge.rates(now)) {
    view.cpu_pressure = pressure(rates->cpu);
    view.memory_pressure = pressure(rates->memory);
    view.io_pressure = pressure(rates->io);
  }
  add_isolation(view, reloader.report(), reloader.withdrawals(), pools);
  if (const CpuSet cpus = borrowable_cpus(pool.spec(), reloader.report(), keeper.welcome().cpus); !cpus.empty()) {
    view.borrowable_cpus = cpus.to_string();
    view.borrowed_cpus = pool.gauge.rates(now) != nullptr ? figures.borrowed_cpus : 0;
  }
  return view;
}

api::Status::Out Overview::status() const {
  api::Status::Out status{.version = std::string(version()),
                          .daemon_pid = ::getpid(),
                          .isolation = describe(reloader.report().mechanism),
                          .isolation_required = settings.isolation_required,
                          .reserve_cpus = reloader.report().reserved,
                          .default_pool = settings.default_pool,
                          .store_error = store.error(),
                          .alerts = static_cast<unsigned>(alerts.active(clock_now()).size())};
  if (keeper.is_connected()) status.keeper_pid = keeper.welcome().pid;
  status.keeper_is_silent = keeper.is_silent();
  status.ends_at_logout = sd::ends_at_logout();
  for (const auto& [name, pool] : pools) status.pools.push_back(view_of(pool));
  return status;
}

metrics::Snapshot Overview::snapshot() const {
  metrics::Snapshot snapshot{.keeper_up = pools.can_launch() && !keeper.is_silent(),
                             .store_up = !store.error(),
                             .daemon_turn = loop.longest_turn(),
                             .keeper_turn = statistics.keeper_turn()};
  for (const auto& [name, pool] : pools) {
    metrics::PoolSnapshot& copy = snapshot.pools.emplace_back(metrics::PoolSnapshot{
        .name = name,
        .slots = pool.concurrency(),
        .queue_limit = pool.queue(),
        .running = pool.active(),
        .waiting = pool.waiting(),
        .queued = pool.queued(),
        .fallbacks = pool.fallbacks(),
        .borrowable_cpus = borrowable_cpus(pool.spec(), reloader.report(), keeper.welcome().cpus).size(),
        .slots_held = pool.slots_held(),
        .claimed_memory = claimed_memory_of(pool),
        .oldest_wait = pool.oldest_wait(clock_now()),
        .state = pool.state(),
        .circuit = pool.breaker.circuit(),
        .shed = pools.is_shed(pool),
        .counters = statistics.of(name).counters,
        .sample = statistics.of(name).sample,
    });
    for (const api::Resource& resource : resources_of(pool)) {
      copy.resources.push_back({resource.name, resource.items.size(), resource.held.size()});
    }
    for (const AlertKind kind : kValues<AlertKind>) copy.alerts[kind] = alerts.raised_at(name, kind).has_value();
    if (const WorkerPool* workers = worker_pools.find(name)) {
      copy.workers = workers->size();
      copy.counters.worker_starts = workers->starts();
    }
  }
  return snapshot;
}

}  // namespace bulkhead::server
