#include "bulkheadd/daemon.hpp"

#include <csignal>
#include <future>

#include "bulkheadd/storage/restore.hpp"
#include "common/base/text.hpp"
#include "common/base/version.hpp"
#include "common/metrics/exporter.hpp"
#include "common/systemd/login.hpp"
#include "common/systemd/manager.hpp"

namespace bulkhead::server {
namespace {

constexpr Duration kScrapePatience = 5s;
constexpr Duration kStoreRetry = 250ms;
constexpr Duration kConfigureRetry = 2s;
constexpr Duration kPatienceAfterGrace = 10s;

Duration longest_grace(const Config& config) {
  Duration longest{};
  for (const PoolSpec& pool : config.pools) longest = std::max(longest, pool.kill_grace);
  return longest;
}

}  // namespace

Daemon::Daemon(Setup setup)
    : setup_(std::move(setup)),
      workers_(loop_, keeper_, dispatcher_, pools_, setup_.endpoint.path,
               [this](const std::string& pool, std::optional<Finding> finding) {
                 alerts_.report(pool, AlertKind::worker, std::move(finding));
               }),
      reloader_({loop_, dispatcher_, pools_, keeper_, store_, publisher_, alerts_,
                 [this] {
                   pinning_.keep_to(config_.spare_cpus.numbers());
                   workers_.reconfigure();
                 }},
                config_, setup_.source),
      store_timer_(loop_, [this] { open_store(); }),
      configure_timer_(loop_, [this] { on_welcome(); }),
      stop_timer_(loop_, [this] { quit(); }),
      on_terminate_(loop_, SIGTERM, [this] { stop(); }),
      on_interrupt_(loop_, SIGINT, [this] { stop(); }),
      on_hangup_(loop_, SIGHUP, [this] {
        if (stage_ == Stage::serving) reloader_.reload([](const auto&) {});
      }) {
  add_methods();
}

Dispatcher::Outlets Daemon::outlets() {
  return {
      .store = [this](lifecycle::StoreEffect& effect) { writer_.carry_out(effect); },
      .executors = [this](lifecycle::ExecutorEffect& effect) { executors_.carry_out(effect); },
      .requests = [this](lifecycle::ForRequest& effect) { requesters_.carry_out(effect); },
      .notices =
          [this](const lifecycle::Notice& notice) {
            statistics_.take(notice);
            publisher_.take(notice);
            alerts_.take(notice);
            reloader_.take(notice);
            controls_.take(notice);
          },
      .after_round = [this] { after_round(); },
  };
}

void Daemon::after_round() {
  if (awaits_last_job_ && lifecycle_.under_way() == 0) {
    awaits_last_job_ = false;
    store_.after_writes([this] { finish_stopping(); });
  }
}

Result<> Daemon::run() {
  loop_.later([this] { open_store(); });
  loop_.feed_watchdog();
  loop_.run();
  // Under systemd the socket stays, in the fd store, and holds the connections that come before the next daemon.
  if (!setup_.external_keeper) setup_.endpoint.remove();
  ids_.close();
  store_.close();
  return failure_ ? Failure(*failure_) : Result<>();
}

// The start waits for another process to let go of the store, since only a start takes over the jobs in it.
void Daemon::open_store() {
  auto ready = store_.open();
  if (!ready && ready.error().number == store::kInUse) {
    const std::string message = ready.error().message + "; waiting until that closes it";
    if (message != store_holder_) sd::log(sd::Level::warning, message);
    store_holder_ = message;
    sd::notify_waiting(message);
    return store_timer_.set_after(kStoreRetry);
  }
  if (ready) ready = start_metrics();
  if (ready) return connect_keeper();
  failure_ = ready.error();
  loop_.quit();
}

void Daemon::connect_keeper() {
  keeper_.start({
      .on_welcome = [this] { on_welcome(); },
      .on_ended = [this](keeper::Ended ended) { processes_.take_result(std::move(ended)); },
      .on_returned = [this](JobId job) { dispatcher_.tell(lifecycle::NotLaunched{job}); },
      .on_lingering =
          [this](keeper::Lingering job) {
            dispatcher_.tell(lifecycle::Lingers{job.id, std::move(job.remark)});
          },
      .on_withdrawn =
          [this](const keeper::Withdrawn& withdrawn) {
            reloader_.take_withdrawals(withdrawn.withdrawals);
            workers_.reconfigure();
          },
      .on_enforced = [this](IsolationReport report) { reloader_.take_report(std::move(report)); },
      .on_leaving = [this] { dispatcher_.tell(lifecycle::HoldLaunches()); },
      .on_lost =
          [this] {
            if (pools_.can_launch()) sd::log(sd::Level::error, "the keeper has died, and its jobs are lost");
            dispatcher_.tell(lifecycle::HoldLaunches());
          },
      .on_failure = [this](const Error& error) { give_up(error); },
  });
}

Result<> Daemon::start_metrics() {
  if (!setup_.metrics.address) return {};
  // The figures are gathered for each scrape, so that jobs pay nothing for them and an idle daemon sleeps.
  auto served = metrics::serve(*setup_.metrics.address, [this]() -> std::optional<metrics::Snapshot> {
    const auto promise = std::make_shared<std::promise<metrics::Snapshot>>();
    auto snapshot = promise->get_future();
    loop_.post([this, promise] {
      keeper_.check([this, promise] {
        const auto deliver = [this, promise] { promise->set_value(overview_.snapshot()); };
        if (keeper_.is_silent()) return deliver();
        statistics_.refresh(deliver);
      });
    });
    return snapshot.wait_for(kScrapePatience) == std::future_status::ready ? std::optional(snapshot.get())
                                                                           : std::nullopt;
  });
  if (served) {
    metrics_address_ = setup_.metrics.address;
  } else if (setup_.metrics.must_bind) {
    return served;
  } else {
    sd::log(sd::Level::warning, served.error().message + "; going on without metrics");
  }
  return {};
}

void Daemon::on_welcome() {
  if (!keeper_.is_connected()) return;
  sandboxes_.follow_keeper(keeper_.welcome().pid);
  const auto done = [this](const auto& configured) { on_configured(configured); };
  if (stage_ == Stage::starting)
    return reloader_.start(setup_.draft, pools_with_jobs(store_, kept_jobs(keeper_.welcome())), done);
  if (stage_ == Stage::serving) return reloader_.repeat(done);
  processes_.go_on(false);
}

void Daemon::on_configured(const Result<ConfigReloader::Changes>& configured) {
  if (!keeper_.is_connected()) return;  // The next one is welcomed in its turn.
  if (!configured) {
    configure_timer_.set_after(kConfigureRetry);
    return give_up(configured.error());
  }
  if (stage_ == Stage::starting && !failure_) {
    restore();
    begin_serving();
  }
  if (failure_) return;
  // An outdated keeper is renewed before it gets a launch, so that new jobs run by the installed program's rules.
  // No warm worker is lost by that, since none outlives a link.
  const bool renews = stage_ == Stage::serving && keeper_.welcome().outdated;
  processes_.go_on(stage_ == Stage::serving && !renews);
  if (renews) return keeper_.renew();
  if (stage_ == Stage::serving) workers_.reconfigure();
}

void Daemon::restore() {
  JobId highest = restore_jobs(store_, kept_jobs(keeper_.welcome()), dispatcher_);
  for (SavedLease& lease : setup_.leases.take_inherited()) {
    highest = std::max(highest, lease.id);
    dispatcher_.tell(lifecycle::RestoreLease{std::move(lease)});
  }
  ids_.start(highest);
}

void Daemon::begin_serving() {
  stage_ = Stage::serving;
  store_.on_health_change([this] { on_store_change(); });
  on_store_change();
  listener_.start(setup_.endpoint.socket.get());
  sd::log(sd::Level::info, text("version {} is ready on {}, with {} and {} isolation", version(), setup_.endpoint.path,
                                count_of(config_.pools.size(), "pool"), describe(reloader_.report().mechanism)));
  sd::notify("READY=1\nSTATUS=" + alerts_.status_line());
}

void Daemon::on_store_change() {
  using enum lifecycle::StoreState;
  const auto trouble = store_.needs_restart() ? unusable : failing;
  dispatcher_.tell(lifecycle::StoreChanged{store_.error() ? trouble : writable});
  alerts_.follow_store();
}

// Once it serves, the daemon stays up and tries again.
void Daemon::give_up(const Error& error) {
  if (stage_ != Stage::starting) return sd::log(sd::Level::error, error.message);
  failure_ = error;
  stop();
}

bool Daemon::leaves_jobs_running(Stage stage) const {
  if (!setup_.external_keeper) return failure_ && !keeper_.welcome().running.empty();  // They are an earlier daemon's.
  if (stage != Stage::serving) return true;
  // In doubt it leaves them to the keeper, which ends them if systemd goes on to stop that too.
  const auto for_good = sd::is_stopping_for_good();
  if (!for_good) sd::log(sd::Level::warning, for_good.error().message + "; not waiting for jobs");
  return !for_good.value_or(false);
}

void Daemon::stop() {
  const Stage stage = std::exchange(stage_, Stage::stopping);
  if (stage == Stage::stopping) return;
  configure_timer_.cancel();
  if (store_timer_.is_set()) return loop_.quit();
  sd::notify_stopping(longest_grace(config_));
  listener_.stop();
  dispatcher_.tell(lifecycle::HoldLaunches());
  if (leaves_jobs_running(stage)) return quit();
  setup_.endpoint.remove();
  if (stage == Stage::starting) return finish_stopping();

  dispatcher_.tell(lifecycle::Shutdown{Ending::cancelled(sd::why_stopped())});
  if (!keeper_.is_connected()) return finish_stopping();
  // Rather than be killed by systemd, it leaves what remains to the keeper, or to the next daemon if the keeper dies.
  if (setup_.external_keeper) stop_timer_.set_after(longest_grace(config_) + kPatienceAfterGrace);
  awaits_last_job_ = true;
}

void Daemon::finish_stopping() {
  if (setup_.external_keeper) return quit();
  keeper_.shut_down([this] { quit(); });
}

void Daemon::quit() {
  store_.after_writes([this] { loop_.quit(); });
}

}  // namespace bulkhead::server
