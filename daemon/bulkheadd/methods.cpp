// Which part of the daemon answers each method of io.bulkhead.
#include "bulkheadd/daemon.hpp"

namespace bulkhead::server {

void Daemon::add_methods() {
  using std::bind_front;
  using std::ref;
  const auto set_state = [this](PoolState state) {
    return [this, state](const RpcCallPtr& call, const api::OnePool& in) { controls_.set_state(call, in.pool, state); };
  };
  const auto status = [this](const RpcCallPtr& call, api::Nothing) {
    keeper_.check([this, call] {
      api::Status::Out reply = overview_.status();
      reply.metrics = metrics_address_;
      call->reply(reply);
    });
  };

  const auto services = std::cref(services_);
  const auto board = std::cref(alerts_.board());
  router_.add<api::Run>(Sessions::prepare_run, bind_front(&Sessions::run, &sessions_));
  router_.add<api::Batch>(Sessions::prepare_batch, bind_front(&Sessions::batch, &sessions_), Access::streaming);
  router_.add<api::Feed>(Sessions::prepare_feed, bind_front(&Sessions::feed, &sessions_), Access::interjection);
  router_.add<api::Attach>(bind_front(&Sessions::attach, &sessions_), Access::interjection);
  router_.add<api::Signal>(bind_front(&Sessions::signal, &sessions_), Access::interjection);
  router_.add<api::Join>(bind_front(&Sessions::join, &sessions_), Access::interjection);
  router_.add<api::Tokens>(bind_front(&Sessions::report_tokens, &sessions_), Access::interjection);
  router_.add<api::Rerun>(bind_front(rerun, services, ref(store_)));
  router_.add<api::Submit>(prepare_submit, bind_front(submit, services, ref(store_)));
  router_.add<api::Call>(prepare_call, bind_front(call_workers, services));
  router_.add<api::CallMany>(prepare_many_calls, bind_front(call_workers, services));
  router_.add<api::Acquire>(bind_front(acquire, services));
  router_.add<api::Release>(bind_front(release, services), Access::overtaking);
  router_.add<api::Wait>(bind_front(wait_for_one, services));
  router_.add<api::WaitAll>(bind_front(wait_for_all, services));
  router_.add<api::Cancel>(bind_front(cancel, services));
  router_.add<api::CancelMany>(bind_front(cancel_many, services));
  router_.add<api::CancelAll>(bind_front(cancel_all, services));
  router_.add<api::SetPriority>(bind_front(set_priority, services));
  router_.add<api::SetWatchdog>(bind_front(set_watchdog, ref(keeper_)));
  router_.add<api::Logs>(bind_front(logs, services, ref(log_files_)));

  router_.add<api::Show>(bind_front(show, services));
  router_.add<api::Latest>(bind_front(latest, ref(store_)));
  router_.add<api::List>(bind_front(list, services, ref(store_)));
  router_.add<api::Why>(bind_front(why, services));
  router_.add<api::Status>(status);
  router_.add<api::Holders>(bind_front(oldest_holders, ref(pools_)));
  router_.add<api::Alerts>(bind_front(active_alerts, board, ref(jobs_)));
  router_.add<api::AlertHistory>(bind_front(alert_history, board, ref(store_)));
  router_.add<api::Events>([this](const RpcCallPtr& call, api::Nothing) { publisher_.subscribe(call); },
                           Access::streaming);

  router_.add<api::Pause>(set_state(PoolState::paused), Access::privileged);
  router_.add<api::Drain>(bind_front(&Controls::drain, &controls_), Access::privileged);
  router_.add<api::Degrade>(set_state(PoolState::degraded), Access::privileged);
  router_.add<api::Resume>(set_state(PoolState::active), Access::privileged);
  router_.add<api::Resize>(bind_front(&Controls::resize, &controls_), Access::privileged);
  router_.add<api::Restart>(bind_front(&Controls::restart, &controls_), Access::privileged);
  router_.add<api::Reload>(bind_front(&Controls::reload, &controls_), Access::privileged);
}

}  // namespace bulkhead::server
