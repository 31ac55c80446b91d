// Alerts, AlertHistory and Holders.
#include "bulkheadd/handlers/methods.hpp"
#include "bulkheadd/telemetry/views.hpp"

namespace bulkhead::server {

void oldest_holders(const policy::Pools& pools, const RpcCallPtr& call, api::Nothing /*request*/) {
  api::Holders::Out reply;
  for (const auto& [name, pool] : pools) {
    std::vector<const policy::Job*> oldest;
    for (const policy::Job* job : pool.running()) {
      if (oldest.size() == kMostDescribedHolders) break;
      oldest.push_back(job);
    }
    std::ranges::move(view_of_holders(oldest, reader_of(call->caller())), std::back_inserter(reply.jobs));
  }
  call->reply(reply);
}

void active_alerts(const alerts::Board& board, const lifecycle::JobTable& jobs, const RpcCallPtr& call,
                   api::Nothing /*request*/) {
  api::Alerts::Out reply;
  for (const Alert& alert : board.active(clock_now()))
    reply.alerts.push_back(view_of(alert, jobs, reader_of(call->caller())));
  call->reply(reply);
}

void alert_history(const alerts::Board& board, AsyncStore& store, const RpcCallPtr& call,
                   const api::AlertHistory::In& request) {
  const auto answer = [call, active = board.active(clock_now())](const Result<std::vector<AlertSpan>>& past) {
    if (!past) return call->fail(unavailable(past.error()));
    api::AlertHistory::Out reply;
    for (const AlertSpan& span : *past) reply.alerts.push_back({span});
    for (const Alert& alert : active)
      reply.alerts.push_back({{alert.kind, alert.pool, wall_time_of(alert.since), std::nullopt}});
    const std::size_t weight = reply.alerts.size() * sizeof(AlertSpan);
    call->reply_slowly([reply = std::move(reply)] { return reply; }, weight);
  };
  store.read<std::vector<AlertSpan>>(
      [since = request.since.value_or(WallTime())](store::Store& opened) { return opened.alerts_since(since); },
      answer);
}

}  // namespace bulkhead::server
