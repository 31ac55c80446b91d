// Show, Why and Latest.
#include "bulkheadd/handlers/methods.hpp"
#include "bulkheadd/telemetry/views.hpp"
#include "core/wording/reasons.hpp"
#include "core/wording/results.hpp"

namespace bulkhead::server {
namespace {

// `answer` gets the job if its result cannot be shown yet, and else that.
template <class Answer>
void answer_about(const JobServices& services, const RpcCallPtr& call, JobId id, Answer answer) {
  services.finder.find({id}, {}, [&services, call, id, answer](const Result<lifecycle::History>& history) {
    const lifecycle::Job* job = services.jobs.find(id);
    if (job != nullptr && !shown_report(*job)) return call->reply(answer(*job, reader_of(call->caller())));
    if (job == nullptr && !history) return call->fail(unavailable(history.error()));
    if (job == nullptr && !history->jobs.contains(id)) return call->fail(no_such_job(id));
    call->reply(answer(job != nullptr ? *shown_report(*job) : *history->jobs.at(id), reader_of(call->caller())));
  });
}

struct Explain {
  const policy::Pools& pools;

  api::Why::Out operator()(const FinishedJob& job, const wording::Reader& reader) const {
    return {view_of(job, reader), wording::explain_end(job, reader)};
  }

  api::Why::Out operator()(const lifecycle::Job& job, const wording::Reader& reader) const {
    const wording::Explanation explanation = wording::explain(pools, job, reader, clock_now());
    const api::Job view = view_of(job, reader);
    const std::string note = view.note ? "; " + *view.note : "";
    return {view, text("job {} {}{}", job.id(), explanation.text, note), explanation.position,
            view_of_holders(explanation.holders, reader)};
  }
};

}  // namespace

void show(const JobServices& services, const RpcCallPtr& call, const api::Show::In& request) {
  answer_about(services, call, request.id,
               [](const auto& job, const wording::Reader& reader) { return api::JobReply{view_of(job, reader)}; });
}

void latest(AsyncStore& store, const RpcCallPtr& call, api::Nothing /*request*/) {
  store.read<JobId>(
      [user = call->caller().identity.uid](store::Store& opened) { return opened.latest_job_of(user); },
      [call](const Result<JobId>& id) {
        if (!id) return call->fail(unavailable(id.error()));
        if (*id == 0)
          return call->fail({protocol::error::kNoSuchJob, "name a job, since no latest one of yours is known"});
        call->reply(api::OneJob{*id});
      });
}

void why(const JobServices& services, const RpcCallPtr& call, const api::Why::In& request) {
  answer_about(services, call, request.id, Explain{services.rules.pools});
}

}  // namespace bulkhead::server
