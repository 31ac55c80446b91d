// Cancel. Once the caller is told, a crash does not undo it.
#include "server/handlers/methods.hpp"
#include "server/telemetry/views.hpp"

namespace bulkhead::server {
namespace {

class Cancel : public Requester {
 public:
  Cancel(const JobServices& services, RpcCallPtr call, JobId job) : Requester(services, std::move(call)), job_(job) {}

 private:
  void begin() override {
    find_own({job_}, {}, [this](const lifecycle::History& history) {
      if (!history.jobs.contains(job_)) return cancel(*services_.jobs.find(job_));
      call_->reply(api::JobReply{view_of(*history.jobs.at(job_), wording::kOperator)});
      close();
    });
  }

  void cancel(const lifecycle::Job& job) {
    tell(lifecycle::Cancel{id(), job_, Ending::decided(Outcome::cancelled, "cancelled by " + caller().user.name)});
    const auto* ended = job.in<lifecycle::Ended>();
    view_ = ended != nullptr ? view_of(*ended->report, wording::kOperator) : view_of(job, wording::kOperator);
  }

  void on(const lifecycle::Release& release) override {
    if (release.refusal) return fail(fault_for(*release.refusal));
    call_->reply(api::JobReply{std::move(view_)});
    close();
  }

  JobId job_;
  api::Job view_;
};

}  // namespace

void cancel(const JobServices& services, const RpcCallPtr& call, const api::Cancel::In& request) {
  start<Cancel>(services, call, request.id);
}

}  // namespace bulkhead::server
