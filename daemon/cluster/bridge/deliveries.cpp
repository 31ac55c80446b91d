#include "cluster/bridge/deliveries.hpp"

#include "cluster/bridge/held_job.hpp"
#include "common/base/units.hpp"
#include "common/systemd/log.hpp"

namespace bulkhead::bridge {
namespace {

using cluster::State;
using cluster::Version;

// The last state that a thread has seen, and the delivery to answer by it.
struct Conclusion {
  State state;
  std::string receipt;
};

// Tells the queue that the job has finished, or is free for another host.
Result<> answer_delivery(const Host& host, const Conclusion& conclusion) {
  const auto& [state, receipt] = conclusion;
  if (receipt.empty() || state.hold) return {};
  const JobId id = state.job.id;
  const cluster::Queue queue = host.cluster.queue(state.job.pool);
  if (cluster::is_finished(state)) return queue.acknowledge(id, receipt);
  if (TRY(queue.find_surely(id))) {
    host.cluster.nats().publish(receipt, cluster::kDeliverAgain);
    return {};
  }
  TRY(host.cluster.job(id).update({0, state}, [](State& stored) {
    if (stored.hold || cluster::is_finished(stored)) return false;
    cluster::end_as(stored, lost_with_its_order(), wall_now());
    return true;
  }));
  host.cluster.announce(id);
  return {};
}

template <class Work>
void in_a_thread(Host& host, JobId id, Work work) {
  if (!host.enter(id)) return;
  auto run = [&host, id, work = std::move(work)]() mutable {
    const Result<Conclusion> conclusion = work();
    host.leave(id);  // First, since the order may come straight back.
    const Result<> answered =
        conclusion ? persistently([&] { return answer_delivery(host, *conclusion); }) : Failure(conclusion.error());
    if (!answered) report_trouble({text("job {}: {}", id, answered.error().message)});
  };
  try {
    std::thread(std::move(run)).detach();
  } catch (const std::system_error& error) {
    host.leave(id);
    report_trouble({text("cannot start a thread, so a job waits for its next delivery: {}", error.what())});
  }
}

// Takes the job from its host, if that stays silent. No clocks are compared: the host's watchdog was set to run out one
// timeout after it began its last renewal, and here more than that passes after the renewal was read.
Result<State> watch_holder(const Host& host, Version version, const std::string& receipt) {
  const cluster::Hold hold = *version.state.hold;
  const Duration period = cluster::renewal_period(std::min(hold.timeout, host.settings.host_timeout));
  const Instant safe_from = clock_now() + hold.timeout + std::max<Duration>(cluster::renewal_period(hold.timeout), 1s);
  const JobId id = version.state.job.id;
  const auto is_unchanged = [renewals = version.state.renewals](const State& state) {
    return state.hold && state.renewals == renewals;
  };
  for (bool is_due = false; !is_due && is_unchanged(version.state);) {
    host.cluster.nudge(hold.host, id);  // Its bridge may have restarted, and not know.
    host.cluster.nats().publish(receipt, cluster::kInProgress);
    std::this_thread::sleep_for(std::min(period, safe_from - clock_now()));
    is_due = clock_now() >= safe_from;
    // A job that stays is written all the same, so that the history does not forget that it has started.
    const auto evict = [&](State& state) {
      if (!is_due || !is_unchanged(state)) return false;
      if (cluster::settle(state, wall_now()) || !cluster::can_move(state)) return true;
      cluster::lose(state, text("host {} was silent for {}", hold.host, format_duration(hold.timeout)), wall_now());
      return true;
    };
    version = TRY(persistently([&] { return host.cluster.job(id).update(version, evict); }));
    if (is_due && !version.state.hold) sd::log(sd::Level::info, text("job {} has left host {}", id, hold.host));
  }
  host.cluster.announce(id);
  return version.state;
}

Result<State> serve_order(Host& host, HeldJob::Fresh fresh, const std::string& receipt) {
  const Settings& settings = host.settings;
  const JobId id = fresh.order.id;
  const auto delivery = cluster::Receipt::parse(receipt);
  const bool may_be_forgotten = TRY(
      persistently([&] { return host.cluster.may_have_forgotten(fresh.order, delivery, wall_time_of(fresh.taken)); }));
  bool has_taken = false;
  const auto try_to_take = [&](State& state) {
    if (cluster::settle(state, wall_now())) return true;
    if (cluster::is_finished(state) || state.hold) return false;
    if (state.holds == 0 && may_be_forgotten) {
      cluster::end_as(state, Ending::lost("it may have run, but the history is full and has forgotten"), wall_now());
    } else {
      cluster::take(state, {settings.host, settings.daemon, receipt, settings.host_timeout, wall_now()});
      has_taken = true;
    }
    return true;
  };
  const Version unstored{0, cluster::first_state(fresh.order)};
  const Version version = TRY(persistently([&] { return host.cluster.job(id).update(unstored, try_to_take); }));
  if (has_taken && host.holds(version.state)) return HeldJob(host, version, std::move(fresh)).see_through();
  fresh = {};
  if (host.holds(version.state)) return HeldJob(host, version, std::nullopt).see_through();
  return version.state.hold ? watch_holder(host, version, receipt) : version.state;
}

}  // namespace

void take_delivery(Host& host, const std::string& pool, const cluster::Message& message) {
  auto order = cluster::decode<cluster::Order>(message.body);
  if (order && order->pool != pool) order = fail("job {} is for another pool", order->id);
  if (!order) {
    report_trouble({text("dropped from the queue of pool '{}': {}", pool, order.error().message)});
    return host.cluster.nats().publish(message.reply_to, cluster::kDone);
  }
  const JobId id = order->id;
  HeldJob::Fresh fresh{std::move(*order), clock_now(), host.reserve(pool)};
  in_a_thread(host, id, [&host, fresh = std::move(fresh), receipt = message.reply_to]() mutable -> Result<Conclusion> {
    return Conclusion{TRY(serve_order(host, std::move(fresh), receipt)), receipt};
  });
}

void look_into(Host& host, JobId id, std::optional<std::string> key) {
  in_a_thread(host, id, [&host, id, key = std::move(key)]() -> Result<Conclusion> {
    const std::optional<Version> version = TRY(persistently([&] { return host.cluster.job(id).read(); }));
    if (!version) return Conclusion();
    const State& state = version->state;
    if (host.holds(state))
      return Conclusion{TRY(HeldJob(host, *version, std::nullopt).see_through()), state.hold->receipt};
    // A job with retries needs no help, since it has a watchdog.
    LocalDaemon daemon(host.settings.socket);
    if (key == local_key(state) && cluster::is_finished(state))
      TRY(persistently([&] { return end_stray(daemon, *key); }));
    return Conclusion();
  });
}

}  // namespace bulkhead::bridge
