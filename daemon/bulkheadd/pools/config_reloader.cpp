#include "bulkheadd/pools/config_reloader.hpp"

#include "common/base/text.hpp"
#include "common/os/file.hpp"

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

void ConfigReloader::start(const config::Draft& draft, const std::set<std::string>& pools_with_jobs, Done done) {
  std::vector<store::SavedPool> saved;
  services_.store.read_now([&](store::Store& store) -> Result<> {
    saved = TRY(store.saved_pools());
    return {};
  });
  std::vector<PoolSpec> before;
  for (const store::SavedPool& pool : saved) before.push_back(pool.spec);
  const CpuSet& usable = services_.keeper.welcome().cpus;
  auto config = place(draft, usable, avoided_cpus(), before);
  if (!config) return done(Failure(config.error()));

  lifecycle::Configure pools;
  for (const std::string& name : pools_with_jobs) {
    const auto known = std::ranges::find(before, name, &PoolSpec::name);
    if (known == before.end() || known->fallback) had_fallbacks_.insert(name);
    if (std::ranges::count(config->pools, name, &PoolSpec::name) > 0) continue;
    pools.retiring.push_back(fit_retiring(known != before.end() ? *known : PoolSpec{.name = name}, *config, usable));
  }
  for (const store::SavedPool& pool : saved) pools.controls[pool.spec.name] = pool.control;
  apply(std::move(*config), std::move(pools), [this, done = std::move(done)](const Result<Changes>& applied) {
    if (applied) save();
    done(applied);
  });
}

void ConfigReloader::reload(Done done) {
  const auto step = [this](Done step_done) {
    services_.loop.offload(
        thread_,
        [source = source_, usable = services_.keeper.welcome().cpus, avoided = avoided_cpus(),
         before = config_.pools]() -> Result<Config> { return place(TRY(source.load()), usable, avoided, before); },
        [this, step_done = std::move(step_done)](Result<Config> config) {
          if (!config) return step_done(Failure(config.error()));
          lifecycle::Configure pools{.retiring = left_out_of(*config)};
          apply(std::move(*config), std::move(pools), step_done);
        });
  };
  in_turn(step, [this, done = std::move(done)](const Result<Changes>& changes) {
    if (!changes) {
      sd::log(sd::Level::error, "the reload changed nothing: " + changes.error().message);
      return done(changes);
    }
    services_.publisher.pool_changed(
        "", changes->empty() ? "reloaded, with no change" : "reloaded: " + shorten(join(*changes, "; "), 2000));
    save([done, changes](const Result<>&) { done(changes); });
  });
}

// A keeper that a daemon has started has only inherited that daemon's affinity, which keeps off dedicated CPUs by then.
CpuSet ConfigReloader::avoided_cpus() const {
  const KeeperLink& keeper = services_.keeper;
  return keeper.is_external() ? avoided_at_start_ | keeper.welcome().avoided_cpus : avoided_at_start_;
}

void ConfigReloader::repeat(Done done) {
  in_turn([this](Done step_done) { apply(config_, {.retiring = left_out_of(config_)}, std::move(step_done)); },
          std::move(done));
}

void ConfigReloader::in_turn(std::function<void(Done)> step, Done done) {
  turns_.emplace_back([this, step = std::move(step), done = std::move(done)] {
    step([this, done](const Result<Changes>& result) {
      done(result);
      services_.loop.later([this] { next_turn(); });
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
  for (const auto& [name, pool] : services_.pools) {
    if (std::ranges::count(config.pools, name, &PoolSpec::name) > 0) continue;
    retiring.push_back(fit_retiring(pool.spec(), config, services_.keeper.welcome().cpus));
  }
  return retiring;
}

// The keeper goes first, since only it can fail.
void ConfigReloader::apply(Config config, lifecycle::Configure pools, Done done) {
  Layout layout = make_layout(config, pools.retiring, had_fallbacks_);
  auto on_answer = [this, config = std::move(config), pools = std::move(pools),
                    done = std::move(done)](Result<IsolationReport> report) {
    if (!report) return done(Failure(report.error()));
    take_report(std::move(*report));
    done(adopt(config, pools));
  };
  services_.keeper.configure(std::move(layout), std::move(on_answer));
}

ConfigReloader::Changes ConfigReloader::adopt(Config config, lifecycle::Configure pools) {
  // From now on a file that is missing is a mistake, not a wish for the default.
  source_.required = source_.required || os::exists(source_.path);
  Changes changes = describe_changes(config_, config);
  config_ = std::move(config);
  for (const PoolSpec& pool : config_.pools) {
    if (pool.fallback) had_fallbacks_.insert(pool.name);
  }
  // A pool may have finished retiring while the keeper was asked.
  const bool is_first = services_.pools.size() == 0;
  std::erase_if(pools.retiring,
                [&](const PoolSpec& pool) { return !is_first && services_.pools.find(pool.name) == nullptr; });
  pools.pools = config_.pools;
  services_.store.set_bounds(config_.settings.history);
  services_.inbox.tell(std::move(pools));
  take_withdrawals(withdrawals_);
  services_.on_change();
  return changes;
}

void ConfigReloader::take_report(IsolationReport report) {
  for (const Grant& grant : report.grants) {
    const auto pool = pool_of_cgroup(grant.cgroup);
    const auto earlier = std::ranges::find(report_.grants, grant.cgroup, &Grant::cgroup);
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
  for (const auto& [name, pool] : services_.pools) {
    const auto lost = std::ranges::find(withdrawals_, cgroup_of_pool(name), &Withdrawal::cgroup);
    const bool intact = lost == withdrawals_.end();
    services_.inbox.tell(lifecycle::SetLostCpus{name, !intact && lost->escapes});
    services_.alerts.report(name, AlertKind::isolation,
                            intact ? std::nullopt : std::optional(Finding{lost->cause, lost->cure}));
  }
}

void ConfigReloader::save(AsyncStore::Done done) {
  std::vector<store::SavedPool> pools;
  for (const auto& [name, pool] : services_.pools) pools.push_back({pool.spec(), pool.control});
  services_.store.write(
      AsyncStore::Urgency::now, [pools = std::move(pools)](store::Store& store) { return store.save_pools(pools); },
      std::move(done));
}

void ConfigReloader::take(const lifecycle::Notice& notice) {
  const auto* emptied = std::get_if<policy::Emptied>(&notice);
  if (emptied == nullptr || !emptied->is_removed) return;
  had_fallbacks_.erase(emptied->pool->name());
  // One turn that has yet to begin removes the cgroups of all pools that are gone by then.
  if (turns_.size() < 2) repeat([this](const Result<Changes>&) { save(); });
}

}  // namespace bulkhead::server
