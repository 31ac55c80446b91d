#include "clients.hpp"

#include <csignal>

#include "common/base/overloaded.hpp"

namespace bulkhead::simulation {

void Clients::start(Request request) {
  clients_[++last_client_] = {std::move(request)};
  connect_in(last_client_, time_.latency());
}

void Clients::connect_in(ClientId id, Duration delay) {
  time_.after(delay, [this, id] {
    if (!clients_.contains(id) || clients_.at(id).request != 0) return;
    if (daemon_ == nullptr) return connect_in(id, 200ms);
    serve(id);
  });
}

Clients::Client* Clients::find(lifecycle::RequestId request) {
  const auto connection = connections_.find(request);
  return connection == connections_.end() ? nullptr : &clients_.at(connection->second);
}

void Clients::set_daemon(Daemon* daemon) {
  daemon_ = daemon;
  for (const auto& [request, id] : std::exchange(connections_, {})) {
    Client& client = clients_.at(id);
    client.request = 0;
    const bool is_late = time_.one_in(10);
    if (is_late) doom(client);
    // A call is not sent again.
    if (client.calls()) {
      end(id);
    } else {
      connect_in(id, is_late ? 12s : time_.latency());
    }
  }
}

void Clients::serve(ClientId id) {
  Client& client = clients_.at(id);
  client.request = ++last_request_;
  connections_[client.request] = id;
  client.result = nullptr;
  client.has_counted = false;
  client.is_resent = client.first_sent.has_value();
  if (client.is_resent) ++tally_[Feat::resend];
  client.first_sent = client.first_sent.value_or(time_.wall());
  daemon_->tell(lifecycle::Open{client.request, client.deadline});
  const bool waits = client.method != Method::submit && client.method != Method::cancel;
  if (client.parent && waits) daemon_->tell(lifecycle::Nest{client.request, *client.parent});
  if (client.method != Method::batch) return look_up(client);

  if (client.work.empty()) return daemon_->tell(lifecycle::Seal{client.request});
  const std::string& pool = client.work.begin()->second.pool;
  if (daemon_->lifecycle().pools().find(pool) == nullptr) return daemon_->tell(lifecycle::Seal{client.request});
  daemon_->tell(lifecycle::OpenBatch{client.request, pool, client.share, client.fail_fast,
                                     client.is_resent ? client.first_sent : std::nullopt, client.is_call_many,
                                     client.claim});
}

void Clients::look_up(Client& client) {
  std::vector<JobId> ids = client.jobs;
  std::vector<std::string> tokens;
  for (const auto& [work, record] : client.work) {
    ids.insert(ids.end(), record.terms->after.begin(), record.terms->after.end());
    if (client.is_resent) tokens.push_back(record.command);
  }
  if (ids.empty() && tokens.empty()) return offer(client, {});
  disk_.read(ids, tokens, [this, request = client.request](const lifecycle::History& history) {
    if (Client* asker = find(request)) offer(*asker, history);
  });
}

void Clients::offer(Client& client, const lifecycle::History& history) {
  const lifecycle::Lifecycle& lifecycle = daemon_->lifecycle();
  if (client.method == Method::cancel) {
    return daemon_->tell(lifecycle::Cancel{client.request, client.jobs, Ending::cancelled("by a user")});
  }
  if (client.method == Method::wait) daemon_->tell(lifecycle::Watch{client.request, client.jobs, &history});
  bool is_offered = false;
  for (const auto& [work, record] : client.work) {
    const bool is_known = lifecycle.jobs().find_by_token(record.command) || history.tokens.contains(record.command);
    if (!is_known && lifecycle.pools().find(record.pool) == nullptr) continue;
    lifecycle::Offer offer{client.request, record, record.command, client.is_resent ? client.first_sent : std::nullopt,
                           &history};
    if (client.method == Method::submit) offer.launch = std::make_shared<Program>();
    if (client.calls()) offer.executor = lifecycle::Executor::worker;
    if (client.passes_streams) offer.streams = lifecycle::Streams::on_demand;
    offer.may_go_ahead = client.is_quick && !client.is_resent;
    offer.index = work;
    daemon_->tell(std::move(offer));
    is_offered = true;
  }
  if (client.method != Method::submit || !is_offered) daemon_->tell(lifecycle::Seal{client.request});
}

// The handler acts at once, and the client hears of it a little later, unless the connection breaks first.
void Clients::on_reply(const lifecycle::ForRequest& reply) {
  Client* client = find(reply.request);
  if (client == nullptr) return;
  if (std::holds_alternative<lifecycle::BatchOpened>(reply.what)) return look_up(*client);
  client->last_reply = std::max(client->last_reply, time_.now() + time_.latency());
  time_.at(client->last_reply, [this, reply] {
    if (Client* listener = find(reply.request)) hear(*listener, reply);
  });
}

void Clients::hear(Client& client, const lifecycle::ForRequest& reply) {
  std::visit(Overloaded{
                 [&](const lifecycle::Accepted& accepted) {
                   if (accepted.twin) ++tally_[Feat::twin];
                   if (!accepted.twin) oracle_.accepted(client.work.begin()->first, accepted.job);
                 },
                 [&](const lifecycle::AskForStreams& ask) { hear(client, ask); },
                 [&](TokenOrder order) { hear(client, order); },
                 [&](const lifecycle::Deliver& result) { hear(client, result); },
                 [&](const lifecycle::LastReply& release) { hear(client, release); },
                 [](const auto&) {},
             },
             reply.what);
}

void Clients::hear(Client& client, const lifecycle::Deliver& result) {
  const FinishedJob& job = *result.report;
  if (client.method == Method::submit) return;
  if (client.method == Method::wait) return oracle_.told(work_of(job.record), job.result);
  expect(result.index == work_of(job.record) && client.work.contains(result.index),
         "5: a result goes to its owner, once", result.index);
  // After a restart, a cycle of waits may close only when a job's batch is sent again.
  if (client.parent && job.result.ending.reason.ends_with("refused")) oracle_.may_be_cancelled(result.index);
  if (client.method == Method::batch) return take(client, job);
  client.result = result.report;  // It comes with the one reply.
}

void Clients::hear(Client& client, const lifecycle::AskForStreams& ask) {
  daemon_->tell(lifecycle::StreamsCame{ask.job});
  if (!client.claim->jobserver) return;
  client.tokens = 0;
  client.has_counted = true;
  report_tokens(client, {.asks = true});
}

// A build that uses each token for a while, and often wants another.
void Clients::hear(Client& client, TokenOrder order) {
  if (order == TokenOrder::recall) return;
  if (order == TokenOrder::count) {
    client.has_counted = true;
    return report_tokens(client, {.held = client.tokens, .asks = true});
  }
  ++client.tokens;
  report_tokens(client, {.asks = time_.one_in(2)});
  time_.after(time_.a_while(), [this, id = connections_.at(client.request)] {
    if (!clients_.contains(id) || clients_.at(id).tokens == 0) return;
    --clients_.at(id).tokens;
    report_tokens(clients_.at(id), {.returned = 1, .asks = true});
  });
}

void Clients::report_tokens(Client& client, TokenReport report) {
  oracle_.count_tokens(client.work.begin()->first, client.tokens);
  if (client.request != 0 && client.has_counted) daemon_->tell(lifecycle::ReportTokens{client.request, report});
}

void Clients::take(Client& client, const FinishedJob& job) {
  oracle_.told(work_of(job.record), job.result);
  client.work.erase(work_of(job.record));
  daemon_->tell(lifecycle::Delivered{client.request, job.record.id});
}

void Clients::hear(Client& client, const lifecycle::LastReply& release) {
  const ClientId id = connections_.at(client.request);
  const auto is_refused_for = [&]<class Reason>(const Reason&) {
    return release.refusal && std::holds_alternative<Reason>(*release.refusal);
  };
  expect(!is_refused_for(lifecycle::TokenInUse()), "that a request can be sent again");
  if (is_refused_for(policy::Cycle())) ++tally_[Feat::cycle];
  if (is_refused_for(policy::ClaimDeadlock())) ++tally_[Feat::deadlock];
  if (is_refused_for(lifecycle::OfferAgain())) {
    hang_up(client);
    return connect_in(id, 0s);
  }
  if (client.method == Method::submit && release.refusal) oracle_.refused(client.work.begin()->first);
  if (client.method == Method::cancel && !release.refusal) oracle_.cancel_confirmed(client.cancels);
  if (client.result) take(client, *client.result);
  if (release.refusal) doom(client);
  end(id);
}

void Clients::hang_up(Client& client) {
  if (client.request == 0) return;
  daemon_->tell(lifecycle::Close{client.request});
  connections_.erase(client.request);
  client.request = 0;
}

void Clients::end(ClientId id) {
  hang_up(clients_.at(id));
  const std::optional<JobId> parent = clients_.extract(id).mapped().parent;
  const auto is_sibling = [&](const auto& other) { return other.second.parent == parent; };
  if (parent && std::ranges::none_of(clients_, is_sibling)) keeper_.go_on(*parent);
}

void Clients::doom(const Client& client) {
  if (client.method == Method::submit) return;
  for (const auto& [work, record] : client.work) oracle_.may_be_cancelled(work);
}

// Only clients that are no job's: a job whose client fails would go on without its slot.
void Clients::disturb_one() {
  if (connections_.empty()) return;
  const ClientId id = std::next(connections_.begin(), time_.below(connections_.size()))->second;
  Client& client = clients_.at(id);
  if (client.parent) return;
  doom(client);
  const unsigned choice = time_.below(4);
  if (choice == 0 && client.method != Method::submit)
    return daemon_->tell(lifecycle::Signal{client.request, SIGINT, true});
  if (choice == 1 || client.calls()) return end(id);
  hang_up(client);
  connect_in(id, time_.latency());
}

void Clients::kill_those_of(JobId parent) {
  for (auto& [id, client] : clients_) {
    if (client.parent != parent) continue;
    doom(client);
    hang_up(client);
  }
  std::erase_if(clients_, [&](const auto& entry) { return entry.second.parent == parent; });
}

}  // namespace bulkhead::simulation
