#include "bulkheadd/handlers/sessions.hpp"

#include <csignal>

#include "bulkheadd/executors/item_variables.hpp"
#include "bulkheadd/handlers/run.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::server {
namespace {

using Stdio = Session::Stdio;

std::optional<protocol::Fault> check_attach(const RpcCall& call, const api::JobRequest& request) {
  if (call.takes_many() && request.token) return std::nullopt;
  return invalid_parameter({"attach", R"(needs a token, and "more")"});
}

std::optional<protocol::Fault> check_run(const RpcCall& call, const api::Run::In& request, std::size_t fds) {
  if (fds == 2 || fds > 4)
    return protocol::fault(protocol::error::kInvalid, "Run takes stdin, stdout and stderr, a folder, or all four");
  if (request.stdin.data.size() > api::kLongestCapture) {
    return invalid_parameter(
        {"stdin", text("may be at most {}; pass a descriptor for more", format_size(api::kLongestCapture))});
  }
  if (!request.stdin.data.empty() && (fds >= 3 || request.attach))
    return invalid_parameter({"stdin", "cannot stand beside descriptors"});
  if (request.jobserver && !request.in_place) return invalid_parameter({"jobserver", "needs 'in_place'"});
  if (request.jobserver && request.slots) return invalid_parameter({"slots", "cannot stand beside 'jobserver'"});
  if (request.attach) return check_attach(call, request);
  if (request.in_place || request.namespaces) return invalid_parameter({"in_place", "needs 'attach'"});
  if (fds >= 3 && request.retries > 0U)
    return invalid_parameter({"retries", "need 'attach' where descriptors are passed"});
  return std::nullopt;
}

std::optional<protocol::Fault> check_items(const std::vector<Bytes>& items) {
  const auto has_a_nul = [](const Bytes& item) { return item.data.find('\0') != std::string::npos; };
  if (std::ranges::none_of(items, has_a_nul)) return std::nullopt;
  return invalid_parameter({"items", "cannot hold a NUL character"});
}

// A client in a pid namespace above ours cannot name its child to us.
bool runs_in_place(const api::Run::In& request, const Caller& caller, const JobServices& services) {
  const auto may_be_sandboxed = [&] {
    return request.namespaces != services.keeper.namespaces || !caller.confinement ||
           services.rules.sandboxes.sandbox_of(caller);
  };
  const bool is_wanted = request.in_place || (request.namespaces && may_be_sandboxed());
  return is_wanted && caller.process.pid() > 0;
}

std::optional<protocol::Fault> check_syntax(const ItemSyntax& syntax, bool makes_calls) {
  if (const auto checked = syntax.check_placeholder(); !checked)
    return invalid_parameter({"replace", checked.error().message});
  if (makes_calls && syntax.max_args != 1) return invalid_parameter({"max_args", "cannot stand beside 'call'"});
  return std::nullopt;
}

// A oneway call has no reply for the error, and the session must not go on without what it brought.
void refuse(Session& session, RpcCall& call, const protocol::Fault& fault) {
  if (call.is_oneway()) return session.fail(fault);
  call.fail(fault);
}

}  // namespace

Checked<api::Run::In> Sessions::prepare_run(api::Run::In request) {
  if (auto fault = check_timeout("deadline", request.deadline)) return tl::unexpected(std::move(*fault));
  if (auto fault = prepare_request(request)) return tl::unexpected(std::move(*fault));
  return request;
}

Checked<Sessions::PreparedBatch> Sessions::prepare_batch(api::Batch::In request) {
  if (auto fault = check_timeout("deadline", request.deadline)) return tl::unexpected(std::move(*fault));
  if (request.jobs == 0U) return tl::unexpected(invalid_parameter({"jobs", "must be at least 1"}));
  if (request.open && !request.token)
    return tl::unexpected(invalid_parameter({"open", "needs a token, by which Feed finds the batch"}));
  if (auto fault = prepare_request(request, request.call ? Runs::calls : Runs::command))
    return tl::unexpected(std::move(*fault));
  const ItemSyntax syntax{request.replace.value_or("{}"), request.max_args.value_or(1), request.quote.value_or(false)};
  if (auto fault = check_syntax(syntax, request.call)) return tl::unexpected(std::move(*fault));
  if (auto fault = syntax.max_args > 1 ? std::nullopt : check_items(request.items))
    return tl::unexpected(std::move(*fault));
  const std::size_t bytes = Batch::Items::bytes_of(request.items);
  if (request.call && request.attach)
    return tl::unexpected(invalid_parameter({"attach", "cannot stand beside 'call'"}));
  if (request.call && request.first_sent_at) {
    return tl::unexpected(
        invalid_parameter({"first_sent_at", "cannot stand beside 'call': nothing tells which calls were carried out"}));
  }
  if (request.call) return PreparedBatch{{std::move(request)}, nullptr, bytes};
  auto command = ItemCommand::parse(request.argv, syntax);
  if (!command) return tl::unexpected(invalid_parameter({"argv", command.error().message}));
  return PreparedBatch{{std::move(request)}, std::make_shared<const ItemCommand>(std::move(*command)), bytes};
}

Checked<Sessions::PreparedFeed> Sessions::prepare_feed(api::Feed::In request) {
  auto fault = check_items(request.items);
  const std::size_t bytes = Batch::Items::bytes_of(request.items);
  return PreparedFeed{{std::move(request)}, bytes, std::move(fault)};
}

template <class Kind, class... Arguments>
void Sessions::open(const RpcCallPtr& call, Session::Setup setup, Arguments... arguments) {
  if (call->has_hung_up()) return call->fail(unavailable({"its caller has gone"}));  // It may have waited long.
  const std::string token = setup.spec.token;
  if (!token.empty()) {
    setup.on_destroy = [this, token] {
      if (find(token) != nullptr) return;
      by_token_.erase(token);
      pipelines_.leave(token);
    };
  }
  const auto id =
      services_.requesters.open(std::make_unique<Kind>(services_, call, std::move(setup), std::move(arguments)...));
  if (!token.empty()) by_token_[token] = id;
}

void Sessions::run(const RpcCallPtr& call, api::Run::In request) {
  os::SharedFds fds = call->take_fds();
  if (const auto fault = check_run(*call, request, fds.size())) return call->fail(*fault);
  auto spec =
      services_.rules.make_spec(call->caller(), JobKind::run, std::move(static_cast<api::JobRequest&>(request)));
  if (!spec) return call->fail(spec.error());
  if (Session* same = find(spec->token); same != nullptr && !same->gives_way()) {
    return static_cast<Run*>(same)->add_follower(call);
  }
  const bool is_in_place = runs_in_place(request, call->caller(), services_);
  if (request.jobserver && !is_in_place) {
    return call->fail(unavailable({"a jobserver needs a caller that the daemon's pid namespace can see"}));
  }
  if (request.jobserver) {
    JobClaim claim = *spec->record.terms->claim;
    claim.jobserver = true;
    spec->record.terms.edit().claim = SharedClaim(std::move(claim));
  }
  if (is_in_place) {
    // Its process has the environment already. These variables say which of its parent's items it is to see.
    spec->program->context.env = only_item_variables(spec->program->context.env, services_.rules.pools);
    return open<Run>(call, {.spec = std::move(*spec), .stdio = Stdio::in_place, .deadline = request.deadline},
                     os::SharedFds());
  }
  spec->program->input = std::move(request.stdin.data);

  os::SharedFd folder;
  if (fds.size() % 3 == 1) {
    folder = std::move(fds.back());
    fds.pop_back();
  }
  const Stdio stdio = request.attach ? Stdio::attached : fds.empty() ? Stdio::captured : Stdio::fixed;
  if (request.attach && budget_.fds_are_scarce()) fds.clear();  // Thousands may be queued. It is asked when it starts.
  // A caller that has offered to fork the job must not notice that it is spawned instead.
  const bool keeps_setuid = request.namespaces && call->caller().process.pid() != 0;
  open<Run>(call, {std::move(*spec), stdio, std::move(folder), request.deadline, keeps_setuid}, std::move(fds));
}

void Sessions::batch(const RpcCallPtr& call, PreparedBatch request) {
  const os::SharedFds fds = call->take_fds();
  if (fds.size() > 1)
    return call->fail(protocol::fault(protocol::error::kInvalid, "Batch takes one descriptor at most: a folder"));
  if (const auto fault = request.attach ? check_attach(*call, request) : std::nullopt) return call->fail(*fault);
  auto spec =
      services_.rules.make_spec(call->caller(), JobKind::batch, std::move(static_cast<api::JobRequest&>(request)));
  if (!spec) return call->fail(spec.error());
  if (Session* same = find(spec->token); same != nullptr && !same->gives_way()) {
    return call->fail(invalid_parameter({"token", "is that of a batch that is under way"}));
  }
  if (request.call) {
    spec->record.kind = JobKind::call;
    spec->record.command = kShownForACall;
  }
  Batch::Items items{std::move(request.items), request.bytes, 0, spec->sending, {}, !request.open};
  open<Batch>(call,
              {std::move(*spec), request.attach ? Stdio::attached : Stdio::captured,
               fds.empty() ? os::SharedFd() : fds.front(), request.deadline},
              Batch::Terms{std::move(request.command), request.jobs, request.fail_fast, request.max_args > 1U,
                           [this](const Caller& caller) { pipelines_.note_progress(caller); }},
              std::move(items));
}

Session* Sessions::find(const std::string& scoped_token) const {
  const auto found = by_token_.find(scoped_token);
  return found == by_token_.end() ? nullptr : static_cast<Session*>(services_.requesters.find(found->second));
}

Session* Sessions::find(const RpcCallPtr& call, const std::string& token) const {
  for (const JobKind kind : {JobKind::batch, JobKind::run}) {
    if (Session* session = find(scoped_token(call->caller(), kind, token))) return session;
  }
  call->fail(invalid_parameter({"token", "is not that of a run or a batch that is under way"}));
  return nullptr;
}

void Sessions::feed(const RpcCallPtr& call, PreparedFeed request) {
  Session* session = find(call, request.token);
  if (session == nullptr) return;
  auto* batch = dynamic_cast<Batch*>(session);
  if (batch == nullptr || !batch->takes_items()) {
    return call->fail(invalid_parameter({"token", "is that of a request whose input has ended"}));
  }
  os::SharedFds fds = call->take_fds();
  const std::uint64_t first = request.first.value_or(batch->next_index());
  if (request.unless_grouped && !batch->has_groups()) return refuse(*batch, *call, *request.unless_grouped);
  if (first < batch->next_index()) return refuse(*batch, *call, invalid_parameter({"first", "must not go back"}));
  if (!fds.empty() && fds.size() != request.items.size() * batch->fds_for_each_job()) {
    return refuse(*batch, *call,
                  protocol::fault(protocol::error::kInvalid,
                                  "Feed takes two descriptors for each item of a batch with 'attach'"));
  }
  if (batch->has_backlog() && call->caller().account->is_overdrawn()) {
    return refuse(
        *batch, *call,
        protocol::fault(protocol::error::kLimitExceeded, "too many items are waiting: {}; keep to the batch's window",
                        Budget::describe_limit()));
  }
  batch->add({std::move(request.items),
              request.bytes,
              first,
              {!request.first_sent_at, request.first_sent_at},
              std::move(fds),
              request.last,
              request.slot});
  call->reply(api::Nothing());
}

void Sessions::attach(const RpcCallPtr& call, const api::Attach::In& request) {
  Session* session = find(call, request.token);
  if (session == nullptr) return;
  os::SharedFds fds = call->take_fds();
  if (!fds.empty() && fds.size() != session->fds_for_each_job()) {
    return refuse(
        *session, *call,
        protocol::fault(protocol::error::kInvalid, "Attach takes {} descriptors here", session->fds_for_each_job()));
  }
  session->attach(request.index.value_or(0), std::move(fds));
  call->reply(api::Nothing());
}

void Sessions::join(const RpcCallPtr& call, api::Join::In request) {
  if (request.reads.size() > api::kMostPipes) {
    return call->fail(invalid_parameter({"reads", text("may be at most {}", api::kMostPipes)}));
  }
  const Caller* caller = &call->caller();
  const Pipelines::Ends ends{caller->identity.uid, std::move(request.reads), request.writes};
  if (request.token.empty() && !call->connection().expired()) {
    constexpr std::uint64_t kNoRequest = 0;
    call->on_close(kNoRequest, [this, caller] { pipelines_.leave(caller); });
    pipelines_.join(caller, kNoRequest, ends);
  }
  // A job that has just ended needs no help, and that is no error.
  for (const JobKind kind : {JobKind::run, JobKind::batch}) {
    const std::string token = scoped_token(*caller, kind, request.token);
    if (const Session* session = find(token)) pipelines_.join(token, session->id(), ends);
  }
  call->reply(api::Nothing());
}

void Sessions::report_tokens(const RpcCallPtr& call, const api::Tokens::In& request) {
  // Its job may just have ended, and its tokens with it.
  if (const Session* session = find(scoped_token(call->caller(), JobKind::run, request.token))) {
    services_.inbox.tell(lifecycle::ReportTokens{session->id(), static_cast<const TokenReport&>(request)});
  }
  call->reply(api::Nothing());
}

void Sessions::signal(const RpcCallPtr& call, const api::Signal::In& request) {
  if (request.signal <= 0 || request.signal >= NSIG)
    return call->fail(invalid_parameter({"signal", "must be a signal number"}));
  Session* session = find(call, request.token);
  if (session == nullptr) return;
  session->signal(request.signal);
  call->reply(api::Nothing());
}

}  // namespace bulkhead::server
