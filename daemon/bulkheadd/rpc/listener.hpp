#pragma once

#include <unordered_map>

#include "bulkheadd/rpc/connection.hpp"

namespace bulkhead::server {

// The socket's file, with the lock that keeps a second daemon off it.
struct Endpoint {
  std::string path;
  os::Fd lock;
  os::Fd socket;

  // It is open to the daemon's owner and, if that is root, to the group `bulkhead`.
  static Result<Endpoint> open(const std::string& path);
  void remove();
};

class Listener {
 public:
  Listener(event::Loop& loop, const Router& router, Users& users, std::size_t fd_limit);

  void start(int socket);
  void stop() { watch_.reset(); }

  [[nodiscard]] const Budget& budget() const { return budget_; }

 private:
  void accept(int socket);
  [[nodiscard]] std::optional<protocol::Fault> check(const Caller& caller);

  Users& users_;
  Budget budget_;
  os::Background parser_{"parser"};
  os::Background encoder_{"encoder"};
  std::map<Uid, event::Pump> pumps_;
  sd::Throttle unheard_errors_{"errors that no caller hears", 100, 10s};
  Connection::Services services_;
  std::unordered_map<Connection*, std::shared_ptr<Connection>> connections_;
  std::unique_ptr<event::Watch> watch_;
  event::Timer pause_;
};

}  // namespace bulkhead::server
