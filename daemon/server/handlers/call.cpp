// Call and CallMany: jobs that warm workers run, and of which nothing is stored.
#include "base/units.hpp"
#include "protocol/worker_protocol.hpp"
#include "server/handlers/methods.hpp"
#include "wording/results.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kCallsAhead = 32;  // Of the pool's slots, and in one turn.

// A result with its output apart, since that may be large.
struct Answer {
  api::CallResult result;
  Payload output;
};

api::CallMany::Out collect(const std::vector<Answer>& answers) {
  api::CallMany::Out reply;
  for (const Answer& answer : answers) reply.results.emplace_back(answer.result).output.data = answer.output.view();
  return reply;
}

class Calls : public Requester {
 public:
  Calls(const JobServices& services, RpcCallPtr call, PreparedCalls request)
      : Requester(services, std::move(call), deadline_in(request.deadline)),
        request_(std::move(request)),
        answers_(request_.inputs.size()),
        charge_(*caller().account) {}

 private:
  void begin() override {
    close_at_hangup();
    nest(request_.parent, [this] { ask_for_admission(); });
  }

  void ask_for_admission() {
    auto record =
        services_.rules.make_record(caller(), JobKind::call, request_.pool,
                                    {request_.timeout, request_.queue_timeout, request_.priority.value_or(0)});
    if (!record) return fail(record.error());
    record_ = std::move(*record);
    const policy::Pool& pool = *services_.rules.pools.find(record_.pool);
    if (!pool.spec().worker) {
      return fail(protocol::fault(protocol::error::kInvalid,
                                  "pool '{}' has no worker to call; give it `worker:`, or use run", record_.pool));
    }
    window_ = pool.concurrency() + kCallsAhead;
    if (answers_.size() <= 1) return offer_more();
    tell(lifecycle::OpenBatch{.request = id(), .pool = record_.pool, .is_whole = true});
  }

  void on(const lifecycle::BatchOpened& /*opened*/) override { offer_more(); }

  void offer_more() {
    const std::size_t end = std::min(answers_.size(), answered_ + window_);
    for (const std::size_t enough = std::min(end, offered_ + kCallsAhead); offered_ < enough; ++offered_) {
      tell(lifecycle::Offer{
          .request = id(), .record = record_, .executor = lifecycle::Executor::worker, .index = offered_});
    }
    if (offered_ == answers_.size()) return tell(lifecycle::Seal{id()});
    if (offered_ < end) services_.loop.post(while_open([this] { offer_more(); }));
  }

  [[nodiscard]] Payload worker_request(const lifecycle::Job& job) const override {
    return request_.inputs.at(job.life->index).line;
  }

  // For the fallback, which is its last launch.
  Result<Command> command_for(const lifecycle::Job& job) override {
    const std::optional<WorkerSpec>& worker = job.pool->spec().worker;
    std::string& input = request_.inputs.at(job.life->index).bytes;
    Program program{worker ? worker->command : Words(), context_of(caller()), "", std::move(input)};
    return Command{std::make_shared<const Program>(std::move(program))};
  }

  void on(const lifecycle::Deliver& delivered) override {
    if (delivered.output.is_cut) {
      return fail(protocol::fault(protocol::error::kLimitExceeded, "the fallback wrote more than {}",
                                  format_size(api::kLongestCapture)));
    }
    const JobResult& result = delivered.report->result;
    answers_.at(delivered.index) = {
        {{}, result.answer().status, result.ending.outcome, wording::reason_for(result), result.fallback.has_value()},
        delivered.output.stdout};
    ++answered_;
    output_bytes_ += delivered.output.stdout.size();
    charge_.set(output_bytes_);
    if (output_bytes_ > api::kLongestOutputs) {
      return fail(protocol::fault(protocol::error::kLimitExceeded,
                                  "the outputs are past {} together; send fewer inputs",
                                  format_size(api::kLongestOutputs)));
    }
    if (offered_ == answers_.size()) return;
    if (caller().account->is_overdrawn()) return fail(over_budget());
    if (is_late()) return expire_the_rest();
    offer_more();
  }

  void expire_the_rest() {
    const Ending ending = Ending::missed_deadline(deadline_->length, false);
    for (; offered_ < answers_.size(); ++offered_, ++answered_) {
      answers_[offered_].result = {{}, ending.status, ending.outcome, ending.reason};
    }
    tell(lifecycle::Seal{id()});
  }

  void on(const lifecycle::Release& release) override {
    if (release.refusal) return fail(fault_for(*release.refusal));
    if (answered_ < answers_.size())
      return fail(unavailable({"cancelled: the job that this call came from has ended"}));
    const std::size_t weight = output_bytes_ + answers_.size() * sizeof(Answer);
    if (!request_.is_many) {
      call_->reply(answers_.front().result, {{"output", answers_.front().output}});
    } else if (weight <= kMostBytesOnALoop) {
      call_->reply(collect(answers_));
    } else {
      call_->reply_slowly([answers = std::move(answers_)] { return collect(answers); }, weight);
    }
    close();
  }

  PreparedCalls request_;
  JobRecord record_;
  std::vector<Answer> answers_;
  std::size_t window_ = 0;
  std::size_t offered_ = 0;
  std::size_t answered_ = 0;
  std::size_t output_bytes_ = 0;
  Budget::Charge charge_;
};

Checked<PreparedCalls> prepare_calls(api::CallRequest request, std::span<Bytes> inputs, bool is_many) {
  for (const auto& [name, limit] : {std::pair("timeout", request.timeout),
                                    {"queue_timeout", request.queue_timeout},
                                    {"deadline", request.deadline}}) {
    if (auto fault = check_timeout(name, limit)) return tl::unexpected(std::move(*fault));
  }
  PreparedCalls prepared{std::move(request), {}, is_many};
  for (Bytes& input : inputs) {
    if (input.data.size() > api::kLongestCallData) {
      const std::string which = is_many ? text("has an input, number {} from 0, that ", prepared.inputs.size()) : "";
      return tl::unexpected(invalid_parameter(
          {is_many ? "inputs" : "input", which + "is past the size limit of " + format_size(api::kLongestCallData)}));
    }
    Payload line(protocol::request_line(input.data));
    prepared.inputs.push_back({std::move(input.data), std::move(line)});
  }
  return prepared;
}

}  // namespace

Checked<PreparedCalls> prepare_call(api::Call::In request) {
  return prepare_calls(std::move(static_cast<api::CallRequest&>(request)), {&request.input, 1}, false);
}

Checked<PreparedCalls> prepare_many_calls(api::CallMany::In request) {
  if (request.inputs.size() > api::kMostInputs) {
    return tl::unexpected(
        invalid_parameter({"inputs", text("may be at most {}; use Batch for more", api::kMostInputs)}));
  }
  return prepare_calls(std::move(static_cast<api::CallRequest&>(request)), request.inputs, true);
}

void call_workers(const JobServices& services, const RpcCallPtr& call, PreparedCalls request) {
  if (call->caller().account->is_overdrawn()) return call->fail(over_budget());
  start<Calls>(services, call, std::move(request));
}

}  // namespace bulkhead::server
