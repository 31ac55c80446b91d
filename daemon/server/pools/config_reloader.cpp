#include "server/pools/config_reloader.hpp"

#include "base/text.hpp"
#include "os/file.hpp"

namespace bulkhead::server {
namespace {

Result<Config> place(const config::Draft& draft, const CpuSet& usable, const CpuSet& avoided,
                     const std::vector<PoolSpec>& before) {
  return draft.place(TRY(config::Topology::discover(usable, avoided)), before);
}

}  // namespace

Result<config::Draft> ConfigReloader::Source::load() const {
  auto draft = config::Draft::load(path);
  if (!draft && !required && draft.error().number == ENOENT) return config::Draft::embedded();
  return draft;
}

ConfigReloader::ConfigReloader(Engine& engine, EventPublisher& publisher, Config& config, Source source,
                               os::Task on_change)
    : engine_(engine),
      publisher_(publisher),
      config_(config),
      source_(std::move(source)),
      on_change_(std::move(on_change)) {}

void ConfigReloader::start(const config::Draft& draft, const std::set<std::string>& pools_with_jobs, Done done) {
  std::vector<store::SavedPool> saved;
  engine_.context().archive.read_now([&](store::Store& store) -> Result<> {
    saved = TRY(store.saved_pools());
    return {};
  });
  std::vector<PoolSpec> before;
  for (const store::SavedPool& pool : saved) before.push_back(pool.spec);
  const CpuSet& usable = engine_.context().keeper.welcome().cpus;
  auto config = place(draft, usable, avoided_cpus(), before);
  if (!config) return done(Failure(config.error()));

  std::vector<PoolSpec> retiring;
  for (const std::string& name : pools_with_jobs) {
    const auto known = std::ranges::find(before, name, &PoolSpec::name);
    if (known == before.end() || known->fallback) had_fallbacks_.insert(name);
    if (std::ranges::count(config->pools, name, &PoolSpec::name) > 0) continue;
    retiring.push_back(fit_retiring(known != before.end() ? *known : PoolSpec{.name = name}, *config, usable));
  }
  apply(std::move(*config), retiring, [this, saved, retiring, done = std::move(done)](const Result<Changes>& applied) {
    if (!applied) return done(applied);
    for (const PoolSpec& pool : retiring) engine_.tell().retire(pool);
    for (const store::SavedPool& pool : saved) {
      if (engine_.policy().find_pool(pool.spec.name) != nullptr) engine_.tell().control(pool.spec.name, pool.control);
    }
    engine_.tell().configure(config_.pools);  // It drops the controls that no longer make sense.
    save();
    done(applied);
  });
}

void ConfigReloader::reload(Done done) {
  const auto step = [this](Done step_done) {
    engine_.context().loop.offload(
        thread_,
        [source = source_, usable = engine_.context().keeper.welcome().cpus, avoided = avoided_cpus(),
         before = config_.pools]() -> Result<Config> { return place(TRY(source.load()), usable, avoided, before); },
        [this, step_done = std::move(step_done)](Result<Config> config) {
          if (!config) return step_done(Failure(config.error()));
          std::vector<PoolSpec> retiring = left_out_of(*config);
          apply(std::move(*config), std::move(retiring), step_done);
        });
  };
  in_turn(step, [this, done = std::move(done)](const Result<Changes>& changes) {
    if (!changes) {
      sd::log(sd::Level::error, "the reload changed nothing: " + changes.error().message);
      return done(changes);
    }
    publisher_.pool_changed(
        "", changes->empty() ? "reloaded, with no change" : "reloaded: " + shorten(join(*changes, "; "), 2000));
    save([done, changes](const Result<>&) { done(changes); });
  });
}

// A keeper that a daemon has started has only inherited that daemon's affinity, which keeps off dedicated CPUs by then.
CpuSet ConfigReloader::avoided_cpus() const {
  const KeeperLink& keeper = engine_.context().keeper;
  return keeper.is_external() ? avoided_at_start_ | keeper.welcome().avoided_cpus : avoided_at_start_;
}

void ConfigReloader::repeat(Done done) {
  in_turn([this](Done step_done) { apply(config_, left_out_of(config_), std::move(step_done)); }, std::move(done));
}

void ConfigReloader::in_turn(std::function<void(Done)> step, Done done) {
  turns_.emplace_back([this, step = std::move(step), done = std::move(done)] {
    step([this, done](const Result<Changes>& result) {
      done(result);
      engine_.context().loop.later([this] { next_turn(); });
    });
  });
  if (turns_.size() == 1) turns_.front()();
}

void ConfigReloader::next_turn() {
  turns_.pop_front();
  if (!turns_.empty()) turns_.front()();
}

std::vector<PoolSpec> ConfigReloader::left_out_of(const Config& config) const {
  std::vector<PoolSpec> retiring;
  for (const auto& [name, pool] : engine_.policy().pools()) {
    if (std::ranges::count(config.pools, name, &PoolSpec::name) > 0) continue;
    retiring.push_back(fit_retiring(pool.spec, config, engine_.context().keeper.welcome().cpus));
  }
  return retiring;
}

// The keeper goes first, since only it can fail.
void ConfigReloader::apply(Config config, std::vector<PoolSpec> retiring, Done done) {
  Layout layout = make_layout(config, retiring, had_fallbacks_);
  engine_.context().keeper.configure(std::move(layout),
                                     [this, config = std::move(config), retiring = std::move(retiring),
                                      done = std::move(done)](Result<IsolationReport> report) {
                                       if (!report) return done(Failure(report.error()));
                                       take_report(std::move(*report));
                                       // From now on a file that is missing is a mistake, not a wish for the default.
                                       source_.required = source_.required || os::exists(source_.path);
                                       const Changes changes = describe_changes(std::exchange(config_, config), config);
                                       for (const PoolSpec& pool : config_.pools) {
                                         if (pool.fallback) had_fallbacks_.insert(pool.name);
                                       }
                                       for (const PoolSpec& pool : retiring) {
                                         if (engine_.policy().find_pool(pool.name) != nullptr)
                                           engine_.tell().retire(pool);
                                       }
                                       engine_.tell().configure(config_.pools);
                                       engine_.context().archive.set_bounds(config_.settings.history);
                                       take_withdrawals(withdrawals_);
                                       on_change_();
                                       done(changes);
                                     });
}

void ConfigReloader::take_report(IsolationReport report) {
  for (const Grant& grant : report.grants) {
    const auto pool = pool_of_compartment(grant.compartment);
    const auto earlier = std::ranges::find(report_.grants, grant.compartment, &Grant::compartment);
    if (!pool || (earlier != report_.grants.end() && earlier->shortfalls == grant.shortfalls)) continue;
    for (const Shortfall& missing : grant.shortfalls) {
      sd::log(sd::Level::warning, text("pool '{}' runs without {}", *pool, describe(missing)),
              {text("BULKHEAD_POOL={}", *pool)});
    }
  }
  report_ = std::move(report);
}

void ConfigReloader::take_withdrawals(std::vector<Withdrawal> withdrawals) {
  withdrawals_ = std::move(withdrawals);
  for (const auto& [name, pool] : engine_.policy().pools()) {
    const auto lost = std::ranges::find(withdrawals_, pool_compartment(name), &Withdrawal::compartment);
    const bool intact = lost == withdrawals_.end();
    engine_.tell().report(name, AlertKind::isolation,
                          intact ? std::nullopt : std::optional(policy::Finding{lost->cause, lost->cure}));
    engine_.tell().set_escapes(name, !intact && lost->escapes);
  }
}

void ConfigReloader::save(AsyncStore::Done done) {
  std::vector<store::SavedPool> pools;
  for (const auto& [name, pool] : engine_.policy().pools()) pools.push_back({pool.spec, pool.control});
  engine_.context().archive.write(
      AsyncStore::Urgency::now, [pools = std::move(pools)](store::Store& store) { return store.save_pools(pools); },
      std::move(done));
}

void ConfigReloader::happened(const policy::Effect& effect) {
  const auto* emptied = std::get_if<policy::Emptied>(&effect);
  if (emptied == nullptr || !emptied->removed) return;
  had_fallbacks_.erase(emptied->pool);
  // One turn that has yet to begin removes the cgroups of all pools that are gone by then.
  if (turns_.size() < 2) repeat([this](const Result<Changes>&) { save(); });
}

}  // namespace bulkhead::server
