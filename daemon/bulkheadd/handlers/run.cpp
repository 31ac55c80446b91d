#include "bulkheadd/handlers/run.hpp"

#include <csignal>

#include "bulkheadd/telemetry/views.hpp"

namespace bulkhead::server {

Run::Run(const JobServices& services, RpcCallPtr call, Setup setup, os::SharedFds stdio)
    : Session(services, std::move(call), std::move(setup)), stdio_(std::move(stdio)), charge_(*caller().account) {}

std::size_t Run::fds_for_each_job() const {
  if (setup_.stdio == Stdio::in_place) return 2;
  return setup_.stdio == Stdio::attached ? 3 : 0;
}

void Run::begin() {
  watch_caller();
  nest([this] {
    const JobSpec& spec = setup_.spec;
    if (spec.token.empty() || spec.sending.is_first) return offer(nullptr);
    look_up({spec.token}, [this](const lifecycle::History* history) { offer(history); });
  });
}

void Run::watch_caller() {
  call_->on_hangup(while_open([this] {
    std::erase_if(followers_, [](const RpcCallPtr& follower) { return !follower->is_open(); });
    if (followers_.empty()) return close();
    call_ = std::move(followers_.back());
    followers_.pop_back();
    watch_caller();
    if (asked_) on(*asked_);
  }));
}

void Run::offer(const lifecycle::History* history) {
  const JobSpec& spec = setup_.spec;
  const bool is_known =
      services_.jobs.find_by_token(spec.token) || (history != nullptr && history->tokens.contains(spec.token));
  if (const auto fault = is_known ? std::nullopt : check_pool()) return fail_all(*fault);
  auto streams = lifecycle::Streams::ready;
  if (fds_for_each_job() > 0) {
    // For a replay, the caller will want to stand between its own descriptors and the job.
    if (is_known || spool_) stdio_.clear();
    streams = stdio_.empty() ? lifecycle::Streams::on_demand : lifecycle::Streams::ready_once;
  }
  tell(lifecycle::Offer{.request = id(),
                        .record = spec.record,
                        .token = spec.token,
                        .first_sent = spec.sending.first_at,
                        .history = history,
                        .streams = streams,
                        .client = caller().process.pid()});
  tell(lifecycle::Seal{id()});
  has_offered_ = true;
  for (const int early : early_signals_) signal(early);
}

// A request that may have been sent before must first find its job. Until then a signal would be lost, or cancel it.
void Run::signal(int signal) {
  const JobSpec& spec = setup_.spec;
  if (has_offered_ || spec.token.empty() || spec.sending.is_first) return Session::signal(signal);
  if (signal == SIGCONT) early_signals_.erase(SIGSTOP);
  early_signals_.insert(signal);
}

void Run::on(const lifecycle::AskForStreams& ask) {
  asked_ = ask;
  const lifecycle::Job* job = services_.jobs.find(ask.job);
  call_->stream(api::Run::Out{.attach = true,
                              .spool = job != nullptr && job->record.terms->replayable,
                              .in_place = setup_.stdio == Stdio::in_place});
}

void Run::attach(std::uint64_t index, os::SharedFds stdio) {
  if (!asked_ || index != 0) return;
  const JobId job = asked_->job;
  asked_.reset();
  if (stdio.empty()) return tell(lifecycle::Declined{job});
  stdio_ = std::move(stdio);
  tell(lifecycle::StreamsCame{job});
}

Result<Command> Run::command_for(const lifecycle::Job& job) {
  if (const auto fault = check_sandbox(job.pool->spec())) return Failure(Error{fault->message});
  if (setup_.stdio == Stdio::captured && caller().account->is_overdrawn()) {
    return bulkhead::fail("there is no room for its output: {}", Budget::describe_limit());
  }
  Command command = make_command(stdio_);
  if (setup_.stdio == Stdio::in_place) {
    command.stdio = keeper::Stdio::in_place;
    command.client = caller().process.pid();
  }
  // We keep no copy that we can ask for again: a pipe's reader sees its end only when all writers have closed it.
  if (fds_for_each_job() > 0) stdio_.clear();
  return command;
}

void Run::on(const lifecycle::Deliver& result) {
  result_ = result;
  charge_.set(result.output.stdout.size() + result.output.stderr.size());
}

void Run::on(const lifecycle::LastReply& release) {
  if (release.refusal) return fail_all(fault_for(*release.refusal));
  if (!result_.report) return fail_all(unavailable({"cancelled: the job that this request came from has ended"}));
  api::Run::Out reply{.job = view_of(*result_.report, wording::kOperator), .truncated = was_cut(result_.output)};
  reply.job->note = take_note(*result_.report);
  followers_.push_back(call_);
  for (const RpcCallPtr& call : followers_) {
    call->reply(reply, {{"stdout", result_.output.stdout}, {"stderr", result_.output.stderr}});
  }
  charge_.set(0);
  stdio_.clear();
  confirm_delivery(result_.report->record.id);
  close_when_flushed();
}

void Run::fail_all(const protocol::Fault& fault) {
  for (const RpcCallPtr& follower : followers_) follower->fail(fault);
  fail(fault);
}

}  // namespace bulkhead::server
