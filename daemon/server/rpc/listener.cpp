#include "server/rpc/listener.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.hpp"
#include "os/accounts.hpp"
#include "os/file.hpp"
#include "os/process.hpp"
#include "os/procfs.hpp"
#include "os/socket.hpp"
#include "systemd/manager.hpp"

namespace bulkhead::server {

namespace {

// What the kernel gives its first process, or less. The keeper's own hard limits still cap them.
std::vector<ResourceLimit> modest_limits() {
  constexpr std::uint64_t kMebibyte = 1U << 20U;
  std::vector<ResourceLimit> limits(RLIM_NLIMITS, {RLIM_INFINITY, RLIM_INFINITY});
  limits[RLIMIT_NOFILE] = {1024, 4096};
  limits[RLIMIT_NPROC] = limits[RLIMIT_SIGPENDING] = {4096, 4096};
  limits[RLIMIT_STACK] = limits[RLIMIT_MEMLOCK] = {8 * kMebibyte, 8 * kMebibyte};
  limits[RLIMIT_MSGQUEUE] = {819'200, 819'200};
  limits[RLIMIT_CORE] = limits[RLIMIT_NICE] = limits[RLIMIT_RTPRIO] = {0, 0};
  return limits;
}

// The process may be in another pid namespace, or have exited and left its number to another user's.
void read_process(Caller& caller) {
  const auto limits = os::limits_of(caller.pid);
  if (!limits || os::user_of(caller.pid) != caller.identity.uid) {
    caller.limits = modest_limits();
    return;
  }
  for (const rlimit& limit : *limits) caller.limits.push_back({limit.rlim_cur, limit.rlim_max});
  caller.nice = os::nice_of(caller.pid).value_or(0);
  caller.deference = {os::modest_policy_of(caller.pid), os::modest_io_priority_of(caller.pid),
                      os::oom_score_of(caller.pid)};
}

}  // namespace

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
  const auto peer = os::peer_of(client.get());
  auto groups = os::peer_groups(client.get());
  if (!peer || !groups) return;

  Caller caller{.identity = {peer->uid, peer->gid, std::move(*groups)},
                .pid = peer->pid,
                .privileged = peer->uid == 0 || peer->uid == ::geteuid()};
  if (const auto fault = check(caller)) {
    const std::string message = protocol::fault_message(*fault);
    ::send(client.get(), message.c_str(), message.size() + 1, MSG_NOSIGNAL);
    return;
  }
  read_process(caller);
  const auto connection = std::make_shared<Connection>(services_, std::move(client), std::move(caller));
  connections_[connection.get()] = connection;
  users_.look_up(peer->uid, [weak = std::weak_ptr(connection)](const User& user) {
    if (const auto waiting = weak.lock()) waiting->welcome(user);
  });
}

std::optional<protocol::Fault> Listener::check(const Caller& caller) {
  if (::geteuid() != 0 && !caller.privileged) {
    return protocol::fault(protocol::error::kNotPermitted, "this daemon is not root's, and serves only its owner");
  }
  if (!budget_.has_fds(budget_.account(caller.identity.uid), caller.privileged, 1)) {
    return protocol::fault(protocol::error::kLimitExceeded,
                           "too many connections for the daemon's file descriptors; try again later");
  }
  return std::nullopt;
}

}  // namespace bulkhead::server
