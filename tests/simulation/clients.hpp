// Clients, which send a request again whenever their connection breaks, and the handlers that serve them.
#pragma once

#include "daemon.hpp"

namespace bulkhead::simulation {

class Clients {
 public:
  enum class Method { submit, run, batch, call, wait, cancel };

  struct Request {
    Method method = Method::run;
    std::optional<JobId> parent = {};
    std::map<WorkId, JobRecord> work = {};  // Until each has its result.
    std::vector<JobId> jobs = {};           // To wait for, or to cancel.
    WorkId cancels = 0;
    std::optional<unsigned> share = {};
    bool fail_fast = false;
    bool passes_streams = false;
    bool is_call_many = false;  // A batch on workers.
    std::optional<Deadline> deadline = {};
    SharedClaim claim = {};
    bool is_quick = false;

    [[nodiscard]] bool calls() const { return method == Method::call || is_call_many; }
  };

  Clients(Timeline& time, Oracle& oracle, Disk& disk, Keeper& keeper, Tally& tally)
      : time_(time), oracle_(oracle), disk_(disk), keeper_(keeper), tally_(tally) {}

  void start(Request request);
  void on_reply(const lifecycle::ForRequest& reply);

  // A daemon has come, or with none has died.
  void set_daemon(Daemon* daemon);

  void disturb_one();
  void kill_those_of(JobId parent);
  [[nodiscard]] bool empty() const { return clients_.empty(); }

 private:
  using ClientId = std::size_t;

  struct Client : Request {
    std::optional<WallTime> first_sent = {};
    lifecycle::RequestId request = 0;  // Of its connection, if it has one.
    bool is_resent = false;
    Instant last_reply = {};
    lifecycle::Report result = {};
    unsigned tokens = 0;
    bool has_counted = true;
  };

  void connect_in(ClientId id, Duration delay);
  void serve(ClientId id);
  void look_up(Client& client);
  void offer(Client& client, const lifecycle::History& history);
  void hear(Client& client, const lifecycle::ForRequest& reply);
  void hear(Client& client, const lifecycle::Deliver& result);
  void hear(Client& client, const lifecycle::LastReply& release);
  void hear(Client& client, TokenOrder order);
  void hear(Client& client, const lifecycle::AskForStreams& ask);
  void report_tokens(Client& client, TokenReport report);
  void take(Client& client, const FinishedJob& job);
  void hang_up(Client& client);
  void end(ClientId id);
  void doom(const Client& client);
  [[nodiscard]] Client* find(lifecycle::RequestId request);

  Timeline& time_;
  Oracle& oracle_;
  Disk& disk_;
  Keeper& keeper_;
  Tally& tally_;
  Daemon* daemon_ = nullptr;
  std::map<ClientId, Client> clients_;
  std::map<lifecycle::RequestId, ClientId> connections_;
  ClientId last_client_ = 0;
  lifecycle::RequestId last_request_ = 0;
};

}  // namespace bulkhead::simulation
