#include "server/daemon.hpp"

#include <csignal>
#include <future>

#include "base/text.hpp"
#include "base/version.hpp"
#include "metrics/exporter.hpp"
#include "server/handlers/recovery.hpp"
#include "systemd/login.hpp"
#include "systemd/manager.hpp"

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
      reloader_(engine_, publisher_, config_, setup_.source,
                [this] {
                  pinning_.keep_to(config_.spare_cpus.numbers());
                  calls_.reconfigure();
                }),
      store_timer_(loop_, [this] { open_store(); }),
      configure_timer_(loop_, [this] { on_welcome(); }),
      stop_timer_(loop_, [this] { quit(); }),
      on_terminate_(loop_, SIGTERM, [this] { stop(); }),
      on_interrupt_(loop_, SIGINT, [this] { stop(); }),
      on_hangup_(loop_, SIGHUP, [this] {
        if (stage_ == Stage::serving) reloader_.reload([](const auto&) {});
      }) {
  for (Observer* observer : std::array<Observer*, 4>{&statistics_, &publisher_, &reloader_, &controls_})
    engine_.observe(*observer);
  add_methods();
}

Result<> Daemon::run() {
  loop_.later([this] { open_store(); });
  loop_.feed_watchdog();
  loop_.run();
  // Under systemd the socket stays, in the fd store, and holds the connections that come before the next daemon.
  if (!setup_.external_keeper) setup_.endpoint.remove();
  ids_.close();
  archive_.close();
  return failure_ ? Failure(*failure_) : Result<>();
}

// The start waits for another process to let go of the store, since only a start takes over the jobs in it.
void Daemon::open_store() {
  auto ready = archive_.open();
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
      .on_ended = [this](keeper::Ended ended) { engine_.take_result(std::move(ended)); },
      .on_withdrawn =
          [this](const keeper::Withdrawn& withdrawn) {
            reloader_.take_withdrawals(withdrawn.withdrawals);
            calls_.reconfigure();
          },
      .on_enforced = [this](IsolationReport report) { reloader_.take_report(std::move(report)); },
      .on_leaving = [this] { engine_.stop_launching(); },
      .on_lost =
          [this] {
            if (engine_.can_launch()) sd::log(sd::Level::error, "the keeper has died, and its jobs are lost");
            engine_.stop_launching();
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
  const auto done = [this](const auto& configured) { on_configured(configured); };
  if (stage_ == Stage::starting)
    return reloader_.start(setup_.draft, pools_with_jobs(archive_, keeper_.welcome()), done);
  if (stage_ == Stage::serving) return reloader_.repeat(done);
  engine_.reconcile(keeper_.go_on());
  engine_.stop_launching();
}

void Daemon::on_configured(const Result<ConfigReloader::Changes>& configured) {
  if (!keeper_.is_connected()) return;  // The next one is welcomed in its turn.
  if (!configured) {
    configure_timer_.set_after(kConfigureRetry);
    return give_up(configured.error());
  }
  if (stage_ == Stage::starting && !failure_) {
    restore_jobs(engine_, keeper_.welcome(), detached_, orphans_);
    begin_serving();
  }
  if (failure_) return;
  engine_.reconcile(keeper_.go_on());
  if (stage_ == Stage::stopping) return engine_.stop_launching();
  calls_.reconfigure();
  if (!keeper_.welcome().outdated) return;
  if (keeper_.can_renew_while_busy()) {
    engine_.stop_launching();
    return keeper_.renew();
  }
  engine_.when_idle([this] {
    if (stage_ != Stage::serving || !engine_.can_launch() || !keeper_.welcome().outdated) return;
    engine_.stop_launching();
    keeper_.renew();
  });
}

void Daemon::begin_serving() {
  stage_ = Stage::serving;
  archive_.on_health_change([this] { on_store_change(); });
  on_store_change();
  listener_.start(setup_.endpoint.socket.get());
  sd::log(sd::Level::info, text("version {} is ready on {}, with {} and {} isolation", version(), setup_.endpoint.path,
                                count_of(config_.pools.size(), "pool"), describe(reloader_.report().mechanism)));
  sd::notify("READY=1\nSTATUS=" + publisher_.status_line());
}

void Daemon::on_store_change() {
  engine_.tell().set_storing(!archive_.error());
  publisher_.store_changed();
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
  engine_.stop_launching();
  if (leaves_jobs_running(stage)) return quit();
  setup_.endpoint.remove();
  if (stage == Stage::starting) return finish_stopping();

  const Ending ending = Ending::decided(Outcome::cancelled, "cancelled: " + sd::why_stopped());
  for (const auto& [id, job] : engine_.jobs()) {
    const bool stays_queued = job->record.kind == JobKind::submit && !job->is_launched();
    if (!stays_queued && engine_.policy().find_job(id) != nullptr) engine_.tell().cancel(id, ending, clock_now());
  }
  if (!keeper_.is_connected()) return finish_stopping();
  // Rather than be killed by systemd, it leaves what remains to the keeper, or to the next daemon if the keeper dies.
  if (setup_.external_keeper) stop_timer_.set_after(longest_grace(config_) + kPatienceAfterGrace);
  engine_.when_idle([this] { archive_.after_writes([this] { finish_stopping(); }); });
}

void Daemon::finish_stopping() {
  if (setup_.external_keeper) return quit();
  keeper_.shut_down([this] { quit(); });
}

void Daemon::quit() {
  archive_.after_writes([this] { loop_.quit(); });
}

}  // namespace bulkhead::server
