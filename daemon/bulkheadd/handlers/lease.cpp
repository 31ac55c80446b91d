// Acquire and Release: a job whose work is the caller's own.
#include "bulkheadd/handlers/methods.hpp"

namespace bulkhead::server {
namespace {

protocol::Fault no_such_lease(JobId id) {
  return protocol::fault(protocol::error::kNoSuchLease,
                         "you hold no lease {}: it was released or cancelled, or not resumed in time", id);
}

// It lasts beyond its reply, until the lease has ended and its parent has a slot again.
class Lease : public Requester {
 public:
  Lease(const JobServices& services, RpcCallPtr call, api::Acquire::In request)
      : Requester(services, std::move(call)), request_(std::move(request)) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  ~Lease() override {
    call_->on_close(id(), nullptr);
    if (release_) release_->reply(api::Nothing());
  }

  void answer_at_end(RpcCallPtr release) { release_ = std::move(release); }

 private:
  void begin() override {
    close_at_hangup();
    call_->on_close(id(), while_open([this] { close(); }));
    nest(request_.parent, [this] { request_.resume ? resume(*request_.resume) : offer(); });
  }

  void offer() {
    auto record = services_.rules.make_record(caller(), JobKind::lease, request_.pool ? request_.pool : parents_pool_,
                                              {.queue_timeout = request_.queue_timeout,
                                               .priority = request_.priority.value_or(0),
                                               .claim = SharedClaim({.slots = request_.slots.value_or(1)})});
    if (!record) return fail(record.error());
    tell(lifecycle::Offer{.request = id(),
                          .record = std::move(*record),
                          .executor = lifecycle::Executor::caller,
                          .client = caller().process.pid()});
    tell(lifecycle::Seal{id()});
  }

  void resume(JobId lease) {
    const lifecycle::Job* job = find_lease(services_, caller(), lease);
    if (job == nullptr) return fail(no_such_lease(lease));
    if (!job->run_state->is_unclaimed) {
      return fail(
          protocol::fault(protocol::error::kNoSuchLease, "lease {} needs no resume: a connection holds it", lease));
    }
    tell(lifecycle::ResumeLease{id(), lease});
    tell(lifecycle::Seal{id()});
  }

  void on(const lifecycle::Leased& leased) override {
    // A reload may have taken the caller off the pool's allow list while it waited.
    const lifecycle::Job* job = request_.resume ? nullptr : find_lease(services_, caller(), leased.job);
    if (job != nullptr && !is_allowed(caller().identity, job->pool->spec())) {
      return fail(not_allowed(caller(), job->pool->spec()));
    }
    call_->reply(api::Acquire::Out{leased.job});
    is_granted_ = true;
  }

  void on(const lifecycle::Deliver& result) override { report_ = result.report; }

  void on(const lifecycle::LastReply& release) override {
    if (is_granted_) return close();
    if (release.refusal) return fail(fault_for(*release.refusal));
    const Ending& ending = report_->result.ending;
    if (ending.outcome != Outcome::expired) return fail(unavailable({describe(ending)}));
    const std::string pool = report_->record.pool;
    fail({protocol::error::kExpired, text("a lease of pool '{}' {}", pool, ending.reason), pool});
  }

  api::Acquire::In request_;
  bool is_granted_ = false;
  lifecycle::Report report_;
  RpcCallPtr release_;
};

}  // namespace

void acquire(const JobServices& services, const RpcCallPtr& call, api::Acquire::In request) {
  if (call->is_oneway()) return call->fail(protocol::fault(protocol::error::kInvalid, "Acquire cannot be oneway"));
  if (const auto fault = check_timeout("queue_timeout", request.queue_timeout)) return call->fail(*fault);
  if (request.slots == 0U) return call->fail(invalid_parameter({"slots", "must be at least 1"}));
  start<Lease>(services, call, std::move(request));
}

void release(const JobServices& services, const RpcCallPtr& call, const api::Release::In& request) {
  const lifecycle::Job* job = find_lease(services, call->caller(), request.lease);
  if (job == nullptr) return call->fail(no_such_lease(request.lease));
  const bool has_parent = job->owner != nullptr && job->owner->parent != nullptr;
  auto* lease = has_parent ? static_cast<Lease*>(services.requesters.find(job->owner->id)) : nullptr;
  services.inbox.tell(lifecycle::ReturnLease{request.lease, request.failed});
  if (lease != nullptr && !call->is_oneway() && !call->overtakes()) return lease->answer_at_end(call);
  call->reply(api::Nothing());
}

}  // namespace bulkhead::server
