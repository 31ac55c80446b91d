// SetPriority.
#include "bulkheadd/handlers/methods.hpp"
#include "bulkheadd/telemetry/views.hpp"

namespace bulkhead::server {
namespace {

class PriorityChange : public Requester {
 public:
  PriorityChange(const JobServices& services, RpcCallPtr call, api::SetPriority::In request)
      : Requester(services, std::move(call)), request_(request) {}

 private:
  void begin() override {
    find_own({request_.id}, {}, [this](const lifecycle::History&) {
      const lifecycle::Job* job = services_.jobs.find(request_.id);
      if (job == nullptr || job->is_finished() || job->is_started()) {
        return fail(protocol::fault(protocol::error::kInvalid,
                                    "job {} has {}, and only a queued job's priority matters", request_.id,
                                    job != nullptr && job->is_started() ? "started" : "finished"));
      }
      if (job->is_detached && !services_.rules.pools.can_store()) {
        return fail(unavailable({"the store cannot be written; `bulkhead status` says why"}));
      }
      tell(lifecycle::SetPriority{id(), request_.id, request_.priority});
      view_ = view_of(*job, wording::kOperator);
    });
  }

  void on(const lifecycle::LastReply& /*release*/) override {
    call_->reply(api::JobReply{std::move(view_)});
    close();
  }

  api::SetPriority::In request_;
  api::Job view_;
};

}  // namespace

void set_priority(const JobServices& services, const RpcCallPtr& call, const api::SetPriority::In& request) {
  start<PriorityChange>(services, call, request);
}

}  // namespace bulkhead::server
