// Call and CallMany: jobs that warm workers run, and of which nothing is stored.
#include <sys/stat.h>

#include "bulkheadd/handlers/methods.hpp"
#include "common/base/units.hpp"
#include "core/wording/results.hpp"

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
        charge_(*caller().account) {
    if (!request_.takes_payloads) return;
    port_ = std::make_shared<PayloadPort>(services.loop, call_->connection(), *caller().account, answers_.size());
  }

  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;

  ~Calls() override {
    if (port_) port_->close();
  }

 private:
  void begin() override {
    close_at_hangup();
    nest(request_.parent, [this] { ask_for_admission(); });
  }

  void ask_for_admission() {
    const policy::Pool* home = parents_pool_ ? services_.rules.pools.find(*parents_pool_) : nullptr;
    if (!request_.pool && home != nullptr && home->spec().worker) request_.pool = home->name();
    auto record =
        services_.rules.make_record(caller(), JobKind::call, request_.pool,
                                    {request_.timeout, request_.queue_timeout, request_.priority.value_or(0)});
    if (!record) return fail(record.error());
    record_ = std::move(*record);
    const policy::Pool& pool = *services_.rules.pools.find(record_.pool);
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

  [[nodiscard]] CallInput input_for(const lifecycle::Job& job) const override {
    const PreparedCalls::Input& input = request_.inputs.at(job.run_state->index);
    return {input.bytes, port_, job.run_state->index, input.payload_size};
  }

  Result<Command> command_for(const lifecycle::Job& job) override {
    const PreparedCalls::Input& input = request_.inputs.at(job.run_state->index);
    Command command = fallback_for_call(caller(), job, input.bytes);
    if (input.payload_size == 0) return command;

    os::Pipe pipe = TRY(os::make_pipe());
    os::set_nonblocking(pipe.write_end.get());
    ::fchmod(pipe.read_end.get(), 0644);  // For /dev/stdin. Only those who may trace its holders can reach a pipe.
    command.input_pipe = os::SharedFd(std::move(pipe.read_end));
    auto open = [end = os::SharedFd(std::move(pipe.write_end))] { return end; };
    port_->add({.index = job.run_state->index, .size = input.payload_size, .open = std::move(open)});
    return command;
  }

  void on(const lifecycle::Deliver& delivered) override {
    if (delivered.output.is_cut) {
      return fail(protocol::fault(protocol::error::kLimitExceeded, "the fallback wrote more than {}",
                                  format_size(api::kLongestCapture)));
    }
    const JobResult& result = delivered.report->result;
    const auto output_size = port_ ? port_->settle(delivered.index) : std::nullopt;
    const bool is_from_worker = !result.fallback && result.ending.reason.empty();
    answers_.at(delivered.index) = {{.exit_code = result.answer().status,
                                     .outcome = result.ending.outcome,
                                     .reason = wording::reason_for(result),
                                     .degraded = result.fallback.has_value(),
                                     .id = delivered.report->record.id,
                                     .output_size = is_from_worker ? output_size : std::nullopt},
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

  void on(const lifecycle::LastReply& release) override {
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
  std::shared_ptr<PayloadPort> port_;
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
    prepared.inputs.push_back({Payload(std::move(input.data))});
  }
  return prepared;
}

std::optional<std::string> check_sizes(const api::CallMany::In& request) {
  if (request.sizes.empty()) return std::nullopt;
  if (!request.payloads) return "needs 'payloads'";
  if (request.sizes.size() != request.inputs.size()) return "must have a number for each input";
  for (std::size_t index = 0; index < request.sizes.size(); ++index) {
    if (request.sizes[index] > api::kLongestPayload) {
      return text("has an input, number {} from 0, that is past the size limit of {}", index,
                  format_size(api::kLongestPayload));
    }
    if (request.sizes[index] > 0 && !request.inputs[index].data.empty()) return "must be 0 for an input that is given";
  }
  return std::nullopt;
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
  if (const auto bad = check_sizes(request)) return tl::unexpected(invalid_parameter({"sizes", *bad}));
  auto prepared = prepare_calls(std::move(static_cast<api::CallRequest&>(request)), request.inputs, true);
  if (!prepared) return prepared;
  prepared->takes_payloads = request.payloads;
  for (std::size_t index = 0; index < request.sizes.size(); ++index) {
    prepared->inputs[index].payload_size = request.sizes[index];
  }
  return prepared;
}

void call_workers(const JobServices& services, const RpcCallPtr& call, PreparedCalls request) {
  if (call->caller().account->is_overdrawn()) return call->fail(over_budget());
  if (request.takes_payloads && !call->takes_many())
    return call->fail(invalid_parameter({"payloads", R"(needs "more")"}));
  start<Calls>(services, call, std::move(request));
}

}  // namespace bulkhead::server
