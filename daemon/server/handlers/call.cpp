// Call: a job that a warm worker runs, and of which nothing is stored.
#include "base/units.hpp"
#include "protocol/worker_protocol.hpp"
#include "server/handlers/methods.hpp"
#include "wording/results.hpp"

namespace bulkhead::server {
namespace {

class Call : public Requester {
 public:
  Call(const JobServices& services, RpcCallPtr call, PreparedCall request)
      : Requester(services, std::move(call)), request_(std::move(request)) {}

 private:
  void begin() override {
    close_at_hangup();
    nest([this] { offer(); });
  }

  void offer() {
    auto pool = services_.rules.choose(request_.pool);
    if (!pool) return fail(pool.error());
    JobRecord record{.kind = JobKind::call,
                     .user = caller().identity.uid,
                     .pool = std::move(*pool),
                     .command = "(a call)",
                     .user_name = caller().user.name,
                     .terms = {.timeout = request_.timeout}};
    if (const auto fault = services_.rules.check(caller(), record)) return fail(*fault);
    if (!services_.rules.pools.find(record.pool)->spec().worker) {
      return fail(protocol::fault(protocol::error::kInvalid,
                                  "pool '{}' has no worker to call; give it `worker:`, or use run", record.pool));
    }
    tell(lifecycle::Offer{.request = id(), .record = std::move(record), .executor = lifecycle::Executor::worker});
    tell(lifecycle::Seal{id()});
  }

  [[nodiscard]] Payload worker_request() const override { return request_.line; }

  // For the fallback, which is its last launch.
  Result<Command> command_for(const lifecycle::Job& job) override {
    const std::optional<WorkerSpec>& worker = job.pool->spec().worker;
    Program program{worker ? worker->command : Words(), context_of(caller()), "", std::move(request_.input.data)};
    return Command{std::make_shared<const Program>(std::move(program))};
  }

  void on(const lifecycle::Deliver& result) override { result_ = result; }

  void on(const lifecycle::Release& release) override {
    if (release.refusal) return fail(fault_for(*release.refusal));
    if (!result_.report) return fail(unavailable({"cancelled: the job that this call came from has ended"}));
    if (result_.output.is_cut) {
      return fail(protocol::fault(protocol::error::kLimitExceeded, "the fallback wrote more than {}",
                                  format_size(api::kLongestCapture)));
    }
    const JobResult& result = result_.report->result;
    call_->reply(api::Call::Out{{},
                                result.answer().status,
                                result.ending.outcome,
                                wording::reason_for(result),
                                result.fallback.has_value()},
                 {{"output", result_.output.stdout}});
    close();
  }

  PreparedCall request_;
  lifecycle::Deliver result_;
};

}  // namespace

Checked<PreparedCall> prepare_call(api::Call::In request) {
  if (auto fault = check_timeout("timeout", request.timeout)) return tl::unexpected(std::move(*fault));
  if (request.input.data.size() > api::kLongestCallData) {
    return tl::unexpected(
        invalid_parameter({"input", "is past the size limit of " + format_size(api::kLongestCallData)}));
  }
  Payload line(protocol::request_line(request.input.data));
  return PreparedCall{{std::move(request)}, std::move(line)};
}

void call_worker(const JobServices& services, const RpcCallPtr& call, PreparedCall request) {
  if (call->caller().account->is_overdrawn()) return call->fail(over_budget());
  start<Call>(services, call, std::move(request));
}

}  // namespace bulkhead::server
