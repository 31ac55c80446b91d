#include "server/handlers/sessions.hpp"

#include <csignal>

#include "base/text.hpp"
#include "base/units.hpp"
#include "server/rpc/router.hpp"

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
  if (request.attach) return check_attach(call, request);
  if (fds >= 3 && request.retries > 0U)
    return invalid_parameter({"retries", "need 'attach' where descriptors are passed"});
  return std::nullopt;
}

std::vector<Session::Item> make_items(std::vector<Bytes> words, std::uint64_t first, const Sending& sending) {
  std::vector<Session::Item> items;
  items.reserve(words.size());
  for (Bytes& word : words) items.push_back({first++, std::move(word.data), {}, sending});
  return items;
}

}  // namespace

Sessions::Sessions(Engine& engine, Orphans& orphans, const Budget& budget)
    : services_{engine, orphans, [this](const std::string& token) { by_token_.erase(token); }}, budget_(budget) {}

void Sessions::run(const RpcCallPtr& call, api::Run::In request) {
  os::SharedFds fds = call->take_fds();
  if (const auto fault = check_run(*call, request, fds.size())) return call->fail(*fault);
  auto order =
      make_order(services_.engine, call->caller(), JobKind::run, std::move(static_cast<api::JobRequest&>(request)));
  if (!order) return call->fail(order.error());
  if (const auto same = by_token_.find(order->token); same != by_token_.end()) return same->second->add_follower(call);

  os::SharedFd folder;
  if (fds.size() % 3 == 1) {
    folder = std::move(fds.back());
    fds.pop_back();
  }
  const Stdio stdio = request.attach ? Stdio::attached : fds.empty() ? Stdio::captured : Stdio::fixed;
  if (request.attach && budget_.fds_are_scarce()) fds.clear();  // Thousands may be queued. It is asked when it starts.
  std::vector<Session::Item> item{{.stdio = std::move(fds), .sending = order->sending}};
  open(call, {std::move(*order), stdio, std::move(request.stdin.data), std::move(folder)}, std::move(item), true);
}

void Sessions::batch(const RpcCallPtr& call, api::Batch::In request) {
  os::SharedFds fds = call->take_fds();
  if (fds.size() > 1)
    return call->fail(protocol::fault(protocol::error::kInvalid, "Batch takes one descriptor at most: a folder"));
  if (request.jobs == 0U) return call->fail(invalid_parameter({"jobs", "must be at least 1"}));
  if (request.open && !request.token)
    return call->fail(invalid_parameter({"open", "needs a token, by which Feed finds the batch"}));
  if (const auto fault = request.attach ? check_attach(*call, request) : std::nullopt) return call->fail(*fault);
  auto order =
      make_order(services_.engine, call->caller(), JobKind::batch, std::move(static_cast<api::JobRequest&>(request)));
  if (!order) return call->fail(order.error());
  if (by_token_.contains(order->token))
    return call->fail(invalid_parameter({"token", "is that of a batch that is under way"}));

  auto item_command = ItemCommand::parse(order->argv);
  if (!item_command) return call->fail(invalid_parameter({"argv", item_command.error().message}));

  auto items = make_items(std::move(request.items), 0, order->sending);
  open(call,
       {.order = std::move(*order),
        .stdio = request.attach ? Stdio::attached : Stdio::captured,
        .folder = fds.empty() ? os::SharedFd() : fds.front(),
        .batch = policy::BatchTerms{.share = request.jobs, .fail_fast = request.fail_fast},
        .item_command = std::move(*item_command)},
       std::move(items), !request.open);
}

void Sessions::open(const RpcCallPtr& call, Session::Setup setup, std::vector<Session::Item> items, bool last) {
  if (call->has_hung_up()) return call->fail(unavailable({"its caller has gone"}));  // It may have waited long.
  const std::string token = setup.order.token;
  const auto session = std::make_shared<Session>(services_, call, std::move(setup));
  if (!token.empty()) by_token_[token] = session;
  static_cast<void>(session->add(std::move(items), last));  // There is always room for the first.
  session->start();
}

std::shared_ptr<Session> Sessions::find(const RpcCallPtr& call, const std::string& token) {
  for (const JobKind kind : {JobKind::batch, JobKind::run}) {
    if (const auto found = by_token_.find(scoped_token(call->caller(), kind, token)); found != by_token_.end())
      return found->second;
  }
  call->fail(invalid_parameter({"token", "is not that of a run or a batch that is under way"}));
  return nullptr;
}

void Sessions::feed(const RpcCallPtr& call, api::Feed::In request) {
  const auto session = find(call, request.token);
  if (!session) return;
  // A oneway call has no reply for the error, and the batch must not go on without these items.
  const auto refuse = [&](const protocol::Fault& fault) {
    call->is_oneway() ? session->abort(fault) : call->fail(fault);
  };
  const os::SharedFds fds = call->take_fds();
  if (!session->takes_items())
    return call->fail(invalid_parameter({"token", "is that of a request whose input has ended"}));
  if (request.first.value_or(session->next_index()) < session->next_index())
    return refuse(invalid_parameter({"first", "must not go back"}));
  if (!fds.empty() && fds.size() != request.items.size() * session->fds_for_each_item()) {
    return refuse(protocol::fault(protocol::error::kInvalid,
                                  "Feed takes two descriptors for each item of a batch with 'attach'"));
  }

  auto items = make_items(std::move(request.items), request.first.value_or(session->next_index()),
                          {!request.first_sent_at, request.first_sent_at});
  for (std::size_t index = 0; index < fds.size(); ++index) items[index / 2].stdio.push_back(fds[index]);
  if (!session->add(std::move(items), request.last)) {
    return refuse(
        protocol::fault(protocol::error::kLimitExceeded, "too many items are waiting; keep to the batch's window"));
  }
  call->reply(api::Nothing());
}

void Sessions::attach(const RpcCallPtr& call, const api::Attach::In& request) {
  const auto session = find(call, request.token);
  if (!session) return;
  os::SharedFds fds = call->take_fds();
  if (!fds.empty() && fds.size() != session->fds_for_each_item()) {
    const auto fault =
        protocol::fault(protocol::error::kInvalid, "Attach takes {} descriptors here", session->fds_for_each_item());
    return call->is_oneway() ? session->abort(fault) : call->fail(fault);
  }
  session->attach(request.index.value_or(0), std::move(fds));
  call->reply(api::Nothing());
}

void Sessions::signal(const RpcCallPtr& call, const api::Signal::In& request) {
  if (request.signal <= 0 || request.signal >= NSIG)
    return call->fail(invalid_parameter({"signal", "must be a signal number"}));
  const auto session = find(call, request.token);
  if (!session) return;
  session->signal(request.signal);
  call->reply(api::Nothing());
}

}  // namespace bulkhead::server
