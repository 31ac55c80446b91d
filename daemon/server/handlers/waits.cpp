#include "server/handlers/waits.hpp"

#include "base/units.hpp"
#include "server/handlers/lookup.hpp"
#include "server/rpc/router.hpp"
#include "server/telemetry/views.hpp"

namespace bulkhead::server {
namespace {

class Waiter : public std::enable_shared_from_this<Waiter> {
 public:
  using Reply = std::function<void(std::vector<api::Job>)>;

  Waiter(Engine& engine, RpcCallPtr call, std::vector<JobPtr> jobs, Reply reply)
      : engine_(engine),
        call_(std::move(call)),
        jobs_(std::move(jobs)),
        reply_(std::move(reply)),
        timer_(engine.context().loop, [this] { give_up(); }) {}

  void begin(std::optional<JobId> parent, std::optional<Duration> timeout) {
    if (!call_->is_open()) return;
    engine_.settle();
    join_ = engine_.open_join(parent, [self = shared_from_this()] { self->end(); });
    call_->on_hangup([self = shared_from_this()] { self->give_up(); });
    for (const JobPtr& job : jobs_) {
      if (job->result() != nullptr) continue;
      if (const auto refusal = engine_.tell().await(join_, job->record.id, false)) {
        fault_ = fault_for(*refusal, job->record.pool);
        return give_up();
      }
    }
    if (timeout) timer_.set_after(*timeout);
    engine_.tell().seal(join_);
  }

 private:
  // The reply still waits for the caller's own slot, if it has lent one.
  void give_up() { engine_.tell().abandon(join_, {}, clock_now()); }

  void end() {
    timer_.cancel();
    if (fault_) return call_->fail(*fault_);
    std::vector<api::Job> views;
    for (const JobPtr& job : jobs_) {
      if (job->result() == nullptr) {
        return call_->fail(
            protocol::fault(protocol::error::kTimedOut, "gave up waiting for job {}, which goes on", job->record.id));
      }
      views.push_back(view_of(engine_, *job, true));
    }
    // An outcome that has been told must not become `lost` in a power cut.
    engine_.context().archive.after_writes(
        [reply = reply_, views = std::move(views)]() mutable { reply(std::move(views)); });
  }

  Engine& engine_;
  RpcCallPtr call_;
  std::vector<JobPtr> jobs_;
  Reply reply_;
  event::Timer timer_;
  policy::WaitId join_ = 0;
  std::optional<protocol::Fault> fault_;
};

void wait(Engine& engine, const RpcCallPtr& call, const std::vector<JobId>& ids, std::optional<Duration> timeout,
          const Waiter::Reply& reply) {
  if (timeout > kLongestDuration) return call->fail(invalid_parameter({"timeout", "must be at most 100 years"}));
  look_up_own(engine, call, ids, [=, &engine](std::vector<JobPtr> jobs) {
    const auto waiter = std::make_shared<Waiter>(engine, call, std::move(jobs), reply);
    engine.find_parent(call, [=](std::optional<JobId> parent) { waiter->begin(parent, timeout); });
  });
}

}  // namespace

void wait_for_one(Engine& engine, const RpcCallPtr& call, const api::Wait::In& request) {
  wait(engine, call, {request.id}, request.timeout,
       [call](std::vector<api::Job> jobs) { call->reply(api::JobReply{std::move(jobs.front())}); });
}

void wait_for_all(Engine& engine, const RpcCallPtr& call, const api::WaitAll::In& request) {
  wait(engine, call, request.ids, request.timeout,
       [call](std::vector<api::Job> jobs) { call->reply(api::JobsReply{std::move(jobs)}); });
}

void cancel(Engine& engine, const RpcCallPtr& call, const api::Cancel::In& request) {
  look_up_own(engine, call, {request.id}, [&engine, call](const std::vector<JobPtr>& jobs) {
    const JobPtr& job = jobs.front();
    const bool unfinished = engine.policy().find_job(job->record.id) != nullptr;
    if (unfinished) {
      engine.tell().cancel(
          job->record.id, Ending::decided(Outcome::cancelled, "cancelled by " + call->caller().user.name), clock_now());
      engine.settle();
    }
    // Once the caller is told, a crash must not undo it: the store has the outcome, or the keeper has the order.
    const Context& context = engine.context();
    const auto reply = [&engine, call, job, unfinished] {
      const auto& error = engine.context().archive.error();
      if (error && unfinished && job->record.kind == JobKind::submit && job->result() != nullptr &&
          engine.find(job->record.id)) {
        return call->fail(unavailable({"the job is cancelled, but a restart would bring it back: " + *error}));
      }
      call->reply(api::JobReply{view_of(engine, *job, true)});
    };
    if (job->is_launched()) return context.keeper.after_flush(reply);
    // Twice, since a start that is being committed learns of the cancel only afterwards.
    context.archive.after_writes([&engine, reply] {
      engine.settle();
      engine.context().archive.after_writes(reply);
    });
  });
}

}  // namespace bulkhead::server
