#include "server/telemetry/event_publisher.hpp"

#include "base/overloaded.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "systemd/manager.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kFurthestBehind = std::size_t{4} << 20U;
constexpr std::size_t kPoolsInStatusLine = 6;

std::vector<std::string> alert_fields(AlertKind kind, const std::string& pool) {
  return {text("BULKHEAD_ALERT={}", name_of(kind)), "BULKHEAD_POOL=" + pool};
}

}  // namespace

EventPublisher::EventPublisher(Engine& engine, Users& users)
    : engine_(engine),
      hook_(engine, users),
      status_timer_(engine.context().loop, [this] { sd::notify("STATUS=" + status_line()); }) {}

void EventPublisher::subscribe(const RpcCallPtr& call) {
  subscribers_.push_back(call);
  call->on_hangup([this, gone = call.get()] {
    std::erase_if(subscribers_, [&](const RpcCallPtr& other) { return other.get() == gone; });
  });
  call->stream(api::Events::Out{.time = wall_now(), .message = "events follow"});
}

void EventPublisher::publish(api::Events::Out event,
                             const std::function<void(api::Events::Out&, const Caller&)>& add_view) {
  event.time = wall_now();
  std::erase_if(subscribers_, [&](const RpcCallPtr& call) {
    if (call->unsent() > kFurthestBehind) {
      call->fail(protocol::fault(protocol::error::kLimitExceeded, "the reader fell {} behind, and has missed events",
                                 format_size(kFurthestBehind)));
      return true;
    }
    if (add_view) add_view(event, call->caller());
    call->stream(event);
    return false;
  });
}

// Calls come by the ten thousand, and are only counted.
void EventPublisher::publish_job(api::EventKind kind, const Job& job) {
  update_status_soon();
  if (subscribers_.empty() || job.record.kind == JobKind::call) return;
  publish({.event = kind, .pool = job.record.pool}, [&](api::Events::Out& event, const Caller& caller) {
    const bool in_full = caller.owns(job.record);
    event.job = view_of(engine_, job, in_full);
    event.message = job.result() != nullptr ? describe_end(job, in_full)
                                            : text("job {} of {}{}", job.record.id, job.record.user_name,
                                                   in_full ? ": " + job.record.command : "");
  });
}

void EventPublisher::job_queued(const Job& job) { publish_job(api::EventKind::job_queued, job); }
void EventPublisher::job_started(const Job& job) { publish_job(api::EventKind::job_started, job); }

// The log is read by others than the job's user, so it never has a command.
void EventPublisher::job_finished(const Job& job) {
  publish_job(api::EventKind::job_finished, job);
  const JobRecord& record = job.record;
  const Outcome outcome = job.result()->ending.outcome;
  const bool routine = outcome == Outcome::succeeded && (record.kind == JobKind::batch || record.kind == JobKind::call);
  if (routine || !job_lines_.admit()) return;
  sd::log(sd::Level::info, text("pool '{}': {}", record.pool, describe_end(job, false)),
          {text("BULKHEAD_JOB_ID={}", record.id), "BULKHEAD_POOL=" + record.pool, "BULKHEAD_USER=" + record.user_name,
           text("BULKHEAD_OUTCOME={}", name_of(outcome))});
}

void EventPublisher::pool_changed(const std::string& pool, const std::string& message) {
  const std::string line = pool.empty() ? message : text("pool '{}' {}", pool, message);
  sd::log(sd::Level::info, line, {"BULKHEAD_POOL=" + pool});
  publish({.event = api::EventKind::pool_changed,
           .pool = pool.empty() ? std::nullopt : std::optional(pool),
           .message = line});
  update_status_soon();
}

void EventPublisher::happened(const policy::Effect& effect) {
  std::visit(Overloaded{
                 [this](const policy::AlertRaised& raised) { raise(raised.alert); },
                 [this](const policy::AlertCleared& cleared) { clear(cleared); },
                 [this](const policy::Rejected& rejected) {
                   publish({.event = api::EventKind::job_rejected,
                            .pool = rejected.pool,
                            .message = std::string(name_of(rejected.reason))});
                 },
                 [this](const policy::CircuitChanged& changed) {
                   pool_changed(changed.pool, text("has its circuit {}", name_of(changed.circuit)));
                 },
                 [this](const policy::SheddingChanged& changed) {
                   pool_changed(
                       "", changed.reason ? "sheddable pools are held: " + *changed.reason : "sheddable pools go on");
                 },
                 [this](const policy::Emptied& emptied) {
                   pool_changed(emptied.pool, emptied.removed ? "is gone" : "is empty");
                 },
                 [](const auto&) {},
             },
             effect);
}

void EventPublisher::raise(const Alert& alert) {
  const api::Alert full = view_of(engine_, alert, sees_all);
  sd::log(sd::Level::warning, text("{} alert: {}. Next: {}", name_of(alert.kind), full.message, alert.next_step),
          alert_fields(alert.kind, alert.pool));
  publish({.event = api::EventKind::alert_raised, .pool = alert.pool},
          [&](api::Events::Out& event, const Caller& caller) {
            event.alert = view_of(engine_, alert, sight_of(caller));
            event.message = text("{}: {}", name_of(alert.kind), event.alert->message);
          });
  hook_.run(full);
  save_alerts_soon();
  update_status_soon();
}

void EventPublisher::clear(const policy::AlertCleared& cleared) {
  const std::string message = text("{} alert{} cleared after {}", name_of(cleared.kind),
                                   cleared.pool.empty() ? "" : text(" of pool '{}'", cleared.pool),
                                   format_duration(clock_now() - cleared.since));
  const AlertSpan span{cleared.kind, cleared.pool, wall_time_of(cleared.since), wall_now()};
  sd::log(sd::Level::info, message, alert_fields(cleared.kind, cleared.pool));
  publish({.event = api::EventKind::alert_cleared,
           .pool = cleared.pool,
           .message = message,
           .alert = api::Alert{cleared.kind, cleared.pool, message, span.since}});
  engine_.context().archive.write(AsyncStore::Urgency::lazy,
                                  [span](store::Store& store) { return store.add_alert(span); });
  save_alerts_soon();
  update_status_soon();
}

void EventPublisher::save_alerts_soon() {
  if (std::exchange(saving_alerts_, true)) return;
  engine_.context().loop.later([this] {
    saving_alerts_ = false;
    std::vector<AlertSpan> open;
    for (const auto& [name, pool] : engine_.policy().pools()) {
      for (const AlertKind kind : kValues<AlertKind>) {
        if (pool.alerts[kind]) open.push_back({kind, name, wall_time_of(*pool.alerts[kind])});
      }
    }
    engine_.context().archive.write(AsyncStore::Urgency::lazy,
                                    [open](store::Store& store) { return store.save_open_alerts(open); });
  });
}

void EventPublisher::store_changed() {
  const AsyncStore& archive = engine_.context().archive;
  if (archive.error() && !store_alert_) {
    store_alert_ =
        Alert{.kind = AlertKind::store,
              .since = clock_now(),
              .cause = "detached jobs are neither accepted nor started: " + *archive.error(),
              .next_step = archive.needs_restart() ? "do as it says; `run` works meanwhile"
                                                   : "make room in the state folder; it then recovers by itself"};
    raise(*store_alert_);
  } else if (!archive.error() && store_alert_) {
    clear({AlertKind::store, "", std::exchange(store_alert_, std::nullopt)->since});
  }
}

std::vector<Alert> EventPublisher::alerts() const {
  std::vector<Alert> active = engine_.policy().alerts(clock_now());
  if (store_alert_) active.push_back(*store_alert_);
  return active;
}

void EventPublisher::update_status_soon() {
  if (!status_timer_.is_set()) status_timer_.set_after(500ms);
}

std::string EventPublisher::status_line() const {
  std::vector<std::string> loads;
  std::vector<std::string> alerts;
  if (store_alert_) alerts.emplace_back("store");
  const policy::Pools& pools = engine_.policy().pools();
  for (const auto& [name, pool] : pools) {
    if (loads.size() < kPoolsInStatusLine && (pools.size() <= kPoolsInStatusLine || pool.jobs > 0)) {
      loads.push_back(text("{} {}/{} running, {} queued", name, pool.active, pool.concurrency(), pool.queued));
    }
    for (const AlertKind kind : kValues<AlertKind>) {
      if (pool.alerts[kind]) alerts.push_back(text("{} in {}", name_of(kind), name));
    }
  }
  if (loads.size() < pools.size()) loads.push_back(count_of(pools.size(), "pool") + " in all");
  return text("{}; {}", join(loads, "; "),
              alerts.empty() ? "no alerts" : "alerts: " + shorten(join(alerts, ", "), 300));
}

}  // namespace bulkhead::server
