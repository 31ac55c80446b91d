#include "bulkheadd/rpc/listener.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.hpp"
#include "common/os/accounts.hpp"
#include "common/os/file.hpp"
#include "common/os/socket.hpp"
#include "common/systemd/manager.hpp"

namespace bulkhead::server {

Result<Endpoint> Endpoint::open(const std::string& path) {
  Endpoint endpoint{.path = path, .socket = sd::stored_listener(path)};
  auto lock = os::lock_file(path + ".lock");
  if (!lock && lock.error().number == EAGAIN) return fail("another bulkheadd is using the socket {}", printable(path));
  endpoint.lock = TRY(std::move(lock));
  if (endpoint.socket) return endpoint;

  endpoint.socket = TRY(os::listen_at(path));
  if (const auto members = ::geteuid() == 0 ? TRY(os::find_group("bulkhead")) : std::nullopt) {
    if (::chown(path.c_str(), 0, *members) != 0 || ::chmod(path.c_str(), 0660) != 0) {
      return fail_errno("cannot open {} to the group bulkhead", printable(path));
    }
  }
  sd::store_listener(endpoint.socket.get());
  return endpoint;
}

void Endpoint::remove() {
  if (!socket) return;
  ::unlink(path.c_str());
  socket.reset();
}

Listener::Listener(event::Loop& loop, const Router& router, Users& users, std::size_t fd_limit)
    : users_(users),
      budget_(fd_limit),
      services_{loop,     router, budget_,         parser_,
                encoder_, pumps_, unheard_errors_, [this](Connection* connection) { connections_.erase(connection); }},
      pause_(loop, [this] {
        if (watch_) watch_->set_events(EPOLLIN);
      }) {}

void Listener::start(int socket) {
  os::set_nonblocking(socket);
  watch_ = std::make_unique<event::Watch>(services_.loop, socket, EPOLLIN,
                                          [this, socket](std::uint32_t) { accept(socket); });
}

void Listener::accept(int socket) {
  os::Fd client(::accept4(socket, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!client && errno != EAGAIN) {
    // Out of descriptors in spite of the budget. The client waits in the backlog, and the loop must not spin.
    watch_->set_events(0);
    pause_.set_after(50ms);
  }
  Result<Caller> caller = identify_caller(client.get());
  if (!caller) return;
  if (const auto fault = check(*caller)) {
    const std::string message = protocol::fault_message(*fault);
    ::send(client.get(), message.c_str(), message.size() + 1, MSG_NOSIGNAL);
    return;
  }
  const Uid uid = caller->identity.uid;
  const auto connection = std::make_shared<Connection>(services_, std::move(client), std::move(*caller));
  connections_[connection.get()] = connection;
  users_.look_up(uid, [weak = std::weak_ptr(connection)](const User& user) {
    if (const auto waiting = weak.lock()) waiting->welcome(user);
  });
}

std::optional<protocol::Fault> Listener::check(const Caller& caller) {
  if (::geteuid() != 0 && !caller.privileged) {
    return protocol::fault(protocol::error::kNotPermitted, "this daemon is not root's, and serves only its owner");
  }
  if (!budget_.has_fds(budget_.account(caller.identity.uid), caller.privileged, Caller::kFds)) {
    return protocol::fault(protocol::error::kLimitExceeded,
                           "too many connections for the daemon's file descriptors; try again later");
  }
  return std::nullopt;
}

}  // namespace bulkhead::server
