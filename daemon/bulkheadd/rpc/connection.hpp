#pragma once

#include "bulkheadd/rpc/budget.hpp"
#include "bulkheadd/rpc/router.hpp"
#include "bulkheadd/rpc/rpc_call.hpp"
#include "common/event/link.hpp"
#include "common/event/pump.hpp"
#include "common/systemd/log.hpp"

namespace bulkhead::server {

// One client. It is served one request in each turn of the loop, and none while a reply lies unread, so a client that
// floods or never reads delays only itself. What it sent before it hung up is still served.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  struct Services {
    event::Loop& loop;
    const Router& router;
    Budget& budget;
    os::Background& parser;             // For messages that would take the loop too long,
    os::Background& encoder;            // and for such replies.
    std::map<Uid, event::Pump>& pumps;  // Dropping descriptors that a user has sent can block, so each has their own.
    sd::Throttle& unheard_errors;
    std::function<void(Connection*)> forget;
  };

  Connection(const Services& services, os::Fd socket, Caller caller);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Nothing is served before this.
  void welcome(User user);

  Outbox& outbox() { return outbox_; }
  [[nodiscard]] int fd() const { return link_.channel().fd(); }
  void on_hangup(os::Task task);
  [[nodiscard]] bool has_hung_up() const { return has_hung_up_; }
  void end_call(const RpcCall* call);
  [[nodiscard]] bool is_overtaken_by(const RpcCall* call) const { return call_ != nullptr && call != call_; }
  void hold_reply(std::string message) { held_replies_.push_back(std::move(message)); }

  // Without a task, it forgets the one with this key.
  void on_close(std::uint64_t key, os::Task task);

  // While a payload crosses the connection, the pump has its socket, and no request is read.
  [[nodiscard]] bool can_lend() const { return !is_lent_ && !has_hung_up_; }
  os::SharedFd lend();
  void take_back();
  event::Pump& pump();

  // The payload has not crossed whole, so what follows could not be told from it.
  void cut_off(bool was_too_slow);

  // The error of a oneway request, which has no reply to go in.
  void log_unheard(const protocol::Fault& fault) const;

 private:
  struct Incoming {
    Router::Parsed request;
    os::SharedFds fds;
    bool fds_lost = false;
    std::size_t size = 0;
  };

  void advance();
  void advance_next_turn();
  bool take_message();
  [[nodiscard]] bool may_interject(const Router::Parsed& request) const;
  void serve(Incoming incoming);
  void update_charge();
  [[nodiscard]] std::optional<protocol::Fault> check_budget();
  void dismiss(const protocol::Fault& fault);
  void end_with_caller();
  void hang_up();
  void abandon_call();
  void close();

  const Services& services_;
  std::shared_ptr<Caller> caller_;
  Budget::Account& account_;
  Budget::Charge charge_{account_};
  event::Link link_;
  Outbox outbox_{services_.loop, link_, services_.encoder, account_};
  std::optional<Incoming> incoming_;
  const RpcCall* call_ = nullptr;          // The one in progress.
  std::vector<std::string> held_replies_;  // To requests that overtook it.
  os::Task on_hangup_;
  std::map<std::uint64_t, os::Task> on_close_;
  std::unique_ptr<event::Watch> exit_watch_;
  std::size_t call_size_ = 0;
  bool has_hung_up_ = false;
  bool is_lent_ = false;
  bool suspended_ = true;  // Something else will call `advance`.
};

}  // namespace bulkhead::server
