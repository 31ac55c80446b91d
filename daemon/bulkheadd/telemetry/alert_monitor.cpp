#include "bulkheadd/telemetry/alert_monitor.hpp"

#include "common/base/overloaded.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/systemd/manager.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kPoolsInStatusLine = 6;
constexpr Duration kStatusDelay = 500ms;

std::vector<std::string> alert_fields(AlertKind kind, const std::string& pool) {
  return {text("BULKHEAD_ALERT={}", name_of(kind)), "BULKHEAD_POOL=" + pool};
}

}  // namespace

AlertMonitor::AlertMonitor(event::Loop& loop, const lifecycle::JobTable& jobs, const policy::Pools& pools,
                           AsyncStore& store, EventPublisher& publisher, Hook& hook)
    : loop_(loop),
      jobs_(jobs),
      pools_(pools),
      store_(store),
      publisher_(publisher),
      hook_(hook),
      review_timer_(loop,
                    [this] {
                      review_timer_.set_no_later_than(board_.review_all(clock_now()));
                      announce_changes();
                    }),
      status_timer_(loop, [this] { sd::notify("STATUS=" + status_line()); }) {}

void AlertMonitor::take(const lifecycle::Notice& notice) {
  std::visit(Overloaded{
                 [this](const policy::PoolChanged& changed) { review(*changed.pool); },
                 [this](const Rejected& rejected) { board_.note_rejection(rejected, clock_now()); },
                 [this](const lifecycle::JobFinished& finished) { board_.note_end(*finished.report, clock_now()); },
                 [this](const lifecycle::PoolMeasured& measured) {
                   board_.note_rates(*measured.pool, measured.taken);
                   review(*measured.pool);
                 },
                 [this](const policy::Emptied& emptied) {
                   if (emptied.is_removed) board_.forget(emptied.pool->name());
                   announce_changes();
                 },
                 [](const auto&) {},
             },
             notice);
}

void AlertMonitor::review(const policy::Pool& pool) {
  review_timer_.set_no_later_than(board_.review(pool, clock_now()));
  announce_changes();
}

void AlertMonitor::report(const std::string& pool, AlertKind kind, std::optional<Finding> finding) {
  board_.report(pool, kind, std::move(finding), clock_now());
  announce_changes();
}

void AlertMonitor::follow_store() {
  if (!store_.error()) return report("", AlertKind::store, std::nullopt);
  report("", AlertKind::store,
         Finding{"detached jobs are neither accepted nor started: " + *store_.error(),
                 store_.needs_restart() ? "do as it says; `run` works meanwhile"
                                        : "make room in the state folder; it then recovers by itself"});
}

void AlertMonitor::announce_changes() {
  if (!status_timer_.is_set()) status_timer_.set_after(kStatusDelay);
  for (const alerts::Change& change : board_.take_changes()) {
    std::visit([this](const auto& one) { announce(one); }, change);
    if (!will_save_) loop_.later([this] { save_open_alerts(); });
    will_save_ = true;
  }
}

void AlertMonitor::announce(const Alert& alert) {
  const api::Alert full = view_of(alert, jobs_, wording::kOperator);
  sd::log(sd::Level::warning, text("{} alert: {}. Next: {}", name_of(alert.kind), full.message, full.next_step),
          alert_fields(alert.kind, alert.pool));
  publisher_.publish({.event = api::EventKind::alert_raised, .pool = alert.pool},
                     [&](api::Events::Out& event, const wording::Reader& reader) {
                       event.alert = view_of(alert, jobs_, reader);
                       event.message = text("{}: {}", name_of(alert.kind), event.alert->message);
                     });
  hook_.run(full);
}

void AlertMonitor::announce(const alerts::Cleared& cleared) {
  const std::string message = text("{} alert{} cleared after {}", name_of(cleared.kind),
                                   cleared.pool.empty() ? "" : text(" of pool '{}'", cleared.pool),
                                   format_duration(clock_now() - cleared.since));
  const AlertSpan span{cleared.kind, cleared.pool, wall_time_of(cleared.since), wall_now()};
  sd::log(sd::Level::info, message, alert_fields(cleared.kind, cleared.pool));
  publisher_.publish({.event = api::EventKind::alert_cleared,
                      .pool = cleared.pool,
                      .message = message,
                      .alert = api::Alert{cleared.kind, cleared.pool, message, span.since}});
  store_.write(AsyncStore::Urgency::lazy, [span](store::Store& store) { return store.add_alert(span); });
}

void AlertMonitor::save_open_alerts() {
  will_save_ = false;
  std::vector<AlertSpan> open;
  for (const auto& [name, pool] : pools_) {
    for (const AlertKind kind : kValues<AlertKind>) {
      if (const auto since = board_.raised_at(name, kind)) open.push_back({kind, name, wall_time_of(*since)});
    }
  }
  store_.write(AsyncStore::Urgency::lazy, [open](store::Store& store) { return store.save_open_alerts(open); });
}

std::string AlertMonitor::status_line() const {
  std::vector<std::string> loads;
  std::vector<std::string> alerts;
  if (board_.raised_at("", AlertKind::store)) alerts.emplace_back("store");
  for (const auto& [name, pool] : pools_) {
    if (loads.size() < kPoolsInStatusLine && (pools_.size() <= kPoolsInStatusLine || pool.jobs() > 0)) {
      loads.push_back(text("{} {}/{} running, {} queued", name, pool.active(), pool.concurrency(), pool.queued()));
    }
    for (const AlertKind kind : kValues<AlertKind>) {
      if (board_.raised_at(name, kind)) alerts.push_back(text("{} in {}", name_of(kind), name));
    }
  }
  if (loads.size() < pools_.size()) loads.push_back(count_of(pools_.size(), "pool") + " in all");
  return text("{}; {}", join(loads, "; "),
              alerts.empty() ? "no alerts" : "alerts: " + shorten(join(alerts, ", "), 300));
}

}  // namespace bulkhead::server
