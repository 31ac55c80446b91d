#include "server/pools/overview.hpp"

#include <unistd.h>

#include "base/version.hpp"
#include "systemd/login.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kMostNeighboursNamed = 8;

std::vector<std::string> neighbours_of(const core::Pool& pool, const core::Pools& pools, bool reserved) {
  std::vector<std::string> names;
  for (const auto& [name, other] : pools) {
    if (&other == &pool || (other.spec.limits.cpus & pool.spec.limits.cpus).empty()) continue;
    if (names.size() == kMostNeighboursNamed) {
      names.emplace_back("further pools");
      break;
    }
    names.push_back(name);
  }
  if (!reserved) names.emplace_back("the rest of the host");
  return names;
}

// What was granted and then taken back is no longer claimed.
void add_isolation(api::Pool& view, const Configurator& configurator, const core::Pools& pools) {
  const IsolationReport& report = configurator.report();
  const std::string compartment = pool_compartment(view.name);
  if (const auto grant = std::ranges::find(report.grants, compartment, &Grant::compartment);
      grant != report.grants.end()) {
    view.enforced = grant->enforced;
    view.not_enforced = grant->missing;
  }
  const auto lost = std::ranges::find(configurator.withdrawals(), compartment, &Withdrawal::compartment);
  const bool intact = lost == configurator.withdrawals().end();
  if (!intact) {
    std::erase_if(view.enforced, [](const std::string& claim) { return claim.starts_with("cpus "); });
    view.not_enforced.push_back(text("cpus {}: {}", view.cpus, lost->cause));
  }
  view.shares_cpus_with = neighbours_of(pools.at(view.name), pools, report.reserved && intact);
}

std::optional<double> pressure(const std::optional<core::Rates::Stalled>& stalled) {
  return stalled ? std::optional(stalled->some) : std::nullopt;
}

}  // namespace

api::Pool Overview::view_of(const core::Pool& pool) const {
  const Instant now = clock_now();
  const Statistics::Figures& figures = statistics.of(pool.spec.name);
  api::Pool view{.name = pool.spec.name,
                 .cpus = pool.spec.limits.cpus.to_string(),
                 .concurrency = pool.concurrency(),
                 .queue = pool.queue(),
                 .configured_concurrency = pool.spec.concurrency,
                 .configured_queue = pool.spec.queue,
                 .running = pool.active,
                 .waiting = pool.waiting(),
                 .queued = pool.queued,
                 .fallbacks = pool.fallbacks,
                 .state = pool.state(),
                 .circuit = pool.breaker.circuit(),
                 .tier = pool.spec.tier,
                 .oldest_wait_seconds = pool.oldest_wait(now),
                 .wait_p50_seconds = figures.waits.percentile(50),
                 .wait_p99_seconds = figures.waits.percentile(99),
                 .run_p50_seconds = figures.runs.percentile(50),
                 .run_p99_seconds = figures.runs.percentile(99)};
  if (const Crew* crew = calls.crew_of(view.name)) view.workers = crew->size();
  if (const auto hold = engine.policy().hold_on(pool, now)) view.held = hold->cause;
  if (const core::Rates* rates = pool.gauge.rates(now)) {
    view.cpu_pressure = pressure(rates->cpu);
    view.memory_pressure = pressure(rates->memory);
    view.io_pressure = pressure(rates->io);
  }
  add_isolation(view, configurator, engine.policy().pools());
  return view;
}

api::Status::Out Overview::status() const {
  const Context& context = engine.context();
  api::Status::Out status{.version = std::string(version()),
                          .daemon_pid = ::getpid(),
                          .isolation = configurator.report().mechanism,
                          .isolation_required = context.settings.isolation_required,
                          .reserve_cpus = configurator.report().reserved,
                          .default_pool = context.settings.default_pool,
                          .store_error = context.archive.error(),
                          .alerts = static_cast<unsigned>(herald.alerts().size())};
  if (context.keeper.is_connected()) status.keeper_pid = context.keeper.welcome().pid;
  status.keeper_is_silent = context.keeper.is_silent();
  status.ends_at_logout = sd::ends_at_logout();
  for (const auto& [name, pool] : engine.policy().pools()) status.pools.push_back(view_of(pool));
  return status;
}

metrics::Snapshot Overview::snapshot() const {
  metrics::Snapshot snapshot{.keeper_up = engine.can_launch() && !engine.context().keeper.is_silent(),
                             .store_up = !engine.context().archive.error()};
  for (const auto& [name, pool] : engine.policy().pools()) {
    metrics::PoolSnapshot& copy = snapshot.pools.emplace_back(metrics::PoolSnapshot{
        .name = name,
        .slots = pool.concurrency(),
        .queue_limit = pool.queue(),
        .running = pool.active,
        .waiting = pool.waiting(),
        .queued = pool.queued,
        .fallbacks = pool.fallbacks,
        .oldest_wait = pool.oldest_wait(clock_now()),
        .state = pool.state(),
        .circuit = pool.breaker.circuit(),
        .shed = engine.policy().is_shed(pool),
        .counters = statistics.of(name).counters,
        .sample = statistics.of(name).sample,
    });
    for (const AlertKind kind : kValues<AlertKind>) copy.alerts[kind] = pool.alerts[kind].has_value();
    if (const Crew* crew = calls.crew_of(name)) {
      copy.workers = crew->size();
      copy.counters.worker_starts = crew->starts();
    }
  }
  return snapshot;
}

}  // namespace bulkhead::server
