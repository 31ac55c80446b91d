// Unix stream sockets. All are non-blocking.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "common/base/result.hpp"
#include "common/os/fd.hpp"

namespace bulkhead::os {

constexpr const char* kSystemSocket = "/run/bulkhead/bulkhead.sock";

// Where this user's own daemon may listen, the likeliest first: below XDG_RUNTIME_DIR, and below /run/user/UID. cron
// does not set that variable, and su leaves another user's in it.
std::vector<std::string> user_sockets();

// Where a daemon that is not root listens by default: the first of those. Empty if there is none.
std::string user_socket();

// Replaces a socket on which nobody listens. At first only the owner may connect.
Result<Fd> listen_at(const std::string& path);

// Fails with EAGAIN while the listener's backlog is full.
Result<Fd> connect_to(const std::string& path);

// Two connected sockets that keep messages apart. Unlike the others, they block.
Result<std::pair<Fd, Fd>> make_packet_pair();

constexpr std::size_t kMostFdsInAMessage = 253;  // The kernel's limit.
// Returns as sendmsg does, and never waits.
ssize_t send_with_fds(int socket, std::string_view bytes, std::span<const int> fds);

// As of the connect.
struct Peer {
  pid_t pid = 0;  // 0 if it is outside our pid namespace.
  uid_t uid = 0;
  gid_t gid = 0;
};

Result<Peer> peer_of(int socket);

struct PeerProcess {
  Fd pidfd;  // None if the process has been reaped.
  // Before Linux 6.5 the kernel gives only a pid, which a stranger may have got since the connect.
  bool is_certain = false;
};

PeerProcess peer_process(int socket, const Peer& peer);
Result<std::vector<gid_t>> peer_groups(int socket);

}  // namespace bulkhead::os
