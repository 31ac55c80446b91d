#include "server/handlers/queries.hpp"

#include "base/text.hpp"
#include "base/units.hpp"
#include "server/handlers/lookup.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kPageSize = 500;

void with_job(Engine& engine, const RpcCallPtr& call, JobId id, std::function<void(const Job&, bool in_full)> use) {
  look_up(engine, {id}, [&engine, call, use = std::move(use)](const Checked<std::vector<JobPtr>>& jobs) {
    if (!jobs) return call->fail(jobs.error());
    engine.settle();
    use(*jobs->front(), call->caller().owns(jobs->front()->record));
  });
}

// A job is in memory until its result is in the store, and for a moment in both. So none is missed.
void send_page(const Engine& engine, RpcCall& call, const api::List::In& request, std::vector<FinishedJob> history) {
  std::map<JobId, JobPtr> page;
  for (auto entry = engine.jobs().lower_bound(request.from.value_or(0));
       entry != engine.jobs().end() && page.size() <= kPageSize; ++entry) {
    const Job& job = *entry->second;
    const bool listed = job.result() == nullptr || (request.all && job.result()->finished >= request.since);
    if (listed && job.record.pool == request.pool.value_or(job.record.pool)) page.insert(*entry);
  }
  for (FinishedJob& finished : history) {
    const JobId id = finished.record.id;
    page.emplace(id, job_from_history(std::move(finished)));
  }

  api::List::Out reply;
  for (const auto& [id, job] : page) {
    if (reply.jobs.size() == kPageSize) {
      reply.next = id;
      break;
    }
    reply.jobs.push_back(view_of(engine, *job, call.caller().owns(job->record)));
  }
  call.reply(reply);
}

std::string explain_end(const Job& job, bool in_full) {
  const JobResult& result = *job.result();
  if (!result.ran) return text("{}; it had waited {}", describe_end(job, in_full), format_duration(result.waited));
  const auto& cpu = result.usage.cpu;
  return text("{}; it waited {} and ran {}{}", describe_end(job, in_full), format_duration(result.waited),
              format_duration(*result.ran), cpu ? text(", using {} of CPU", format_duration(*cpu)) : "");
}

}  // namespace

void show(Engine& engine, const RpcCallPtr& call, const api::Show::In& request) {
  with_job(engine, call, request.id, [&engine, call](const Job& job, bool in_full) {
    call->reply(api::JobReply{view_of(engine, job, in_full)});
  });
}

void list(Engine& engine, const RpcCallPtr& call, const api::List::In& request) {
  // History may have pools that are gone.
  const bool unknown_pool = request.pool && engine.policy().find_pool(*request.pool) == nullptr;
  const auto reply = [&engine, call, request, unknown_pool](Result<std::vector<FinishedJob>> history) {
    if (!history) return call->fail(unavailable(history.error()));
    if (unknown_pool && history->empty() && !request.from) return call->fail(no_such_pool(engine, *request.pool));
    engine.settle();
    send_page(engine, *call, request, std::move(*history));
  };
  if (!request.all) return reply(std::vector<FinishedJob>());
  const store::HistoryFilter filter{request.pool, request.since.value_or(WallTime()), request.from.value_or(0),
                                    kPageSize + 1};
  engine.context().archive.read<std::vector<FinishedJob>>(
      [filter](store::Store& store) { return store.history(filter); }, reply);
}

void why(Engine& engine, const RpcCallPtr& call, const api::Why::In& request) {
  with_job(engine, call, request.id, [&engine, call](const Job& job, bool in_full) {
    api::Why::Out reply{.job = view_of(engine, job, in_full)};
    if (job.result() != nullptr) {
      reply.explanation = explain_end(job, in_full);
    } else {
      const policy::Explanation explanation = engine.policy().explain(job.record.id, in_full, clock_now());
      reply.explanation = text("job {} {}", job.record.id, explanation.text);
      reply.position = explanation.position;
      reply.holders = view_of_holders(engine, explanation.holders, sight_of(call->caller()));
    }
    call->reply(reply);
  });
}

void oldest_holders(const Engine& engine, const RpcCallPtr& call) {
  api::Holders::Out reply;
  for (const auto& [name, pool] : engine.policy().pools()) {
    std::vector<JobId> ids;
    for (const policy::Job* job : pool.running) ids.push_back(job->id);
    std::ranges::move(view_of_holders(engine, ids, sight_of(call->caller())), std::back_inserter(reply.jobs));
  }
  call->reply(reply);
}

void active_alerts(const Engine& engine, const EventPublisher& publisher, const RpcCallPtr& call) {
  api::Alerts::Out reply;
  for (const Alert& alert : publisher.alerts())
    reply.alerts.push_back(view_of(engine, alert, sight_of(call->caller())));
  call->reply(reply);
}

void alert_history(const Engine& engine, const EventPublisher& publisher, const RpcCallPtr& call,
                   const api::AlertHistory::In& request) {
  engine.context().archive.read<std::vector<AlertSpan>>(
      [since = request.since.value_or(WallTime())](store::Store& store) { return store.alerts_since(since); },
      [call, active = publisher.alerts()](const Result<std::vector<AlertSpan>>& past) {
        if (!past) return call->fail(unavailable(past.error()));
        api::AlertHistory::Out reply;
        for (const AlertSpan& span : *past) reply.alerts.push_back({span});
        for (const Alert& alert : active)
          reply.alerts.push_back({{alert.kind, alert.pool, wall_time_of(alert.since), std::nullopt}});
        call->reply(reply);
      });
}

}  // namespace bulkhead::server
