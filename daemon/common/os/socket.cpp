#include "common/os/socket.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "common/base/text.hpp"
#include "common/os/direct.hpp"
#include "common/os/file.hpp"
#include "common/os/procfs.hpp"

namespace bulkhead::os {
namespace {

using AddressCall = int (*)(int, const sockaddr*, socklen_t);

Result<Fd> socket_at(const std::string& path, AddressCall call, const char* action) {
  // An address holds 107 bytes. A longer path is reached through its folder.
  sockaddr_un address{.sun_family = AF_UNIX};
  std::string name = path;
  Fd folder;
  if (name.size() >= sizeof address.sun_path) {
    folder = TRY(open_file(parent_of(path), O_PATH | O_DIRECTORY));
    name = text("/proc/self/fd/{}/{}", folder.get(), path.substr(path.rfind('/') + 1));
  }
  if (name.size() >= sizeof address.sun_path) return fail("the name of the socket {} is too long", printable(path));
  name.copy(address.sun_path, name.size());

  Fd fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd || call(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return fail_errno("cannot {} {}", action, printable(path));
  }
  return fd;
}

int bind_privately(int fd, const sockaddr* address, socklen_t size) {
  ::fchmod(fd, 0600);  // The file takes its mode from the socket.
  return ::bind(fd, address, size);
}

constexpr std::string_view kLoginFolders = "/run/user/";

bool can_be_own_runtime_folder(const std::string& path) {
  if (!path.starts_with('/')) return false;
  struct stat status {};
  // A daemon makes a folder that is missing, but only a login makes one in /run/user.
  if (::stat(path.c_str(), &status) != 0) return errno == ENOENT && !path.starts_with(kLoginFolders);
  if (!S_ISDIR(status.st_mode)) return false;
  // Containers often name /tmp, which is root's and open to all.
  return status.st_uid == ::geteuid() || (status.st_uid == 0 && ::access(path.c_str(), W_OK) == 0);
}

}  // namespace

std::vector<std::string> user_sockets() {
  std::vector<std::string> folders{text("{}{}", kLoginFolders, ::geteuid())};
  const char* named = std::getenv("XDG_RUNTIME_DIR");
  if (named != nullptr && named != folders.front()) folders.insert(folders.begin(), named);

  std::vector<std::string> sockets;
  for (const std::string& folder : folders) {
    if (can_be_own_runtime_folder(folder)) sockets.push_back(folder + "/bulkhead/bulkhead.sock");
  }
  return sockets;
}

std::string user_socket() {
  const std::vector<std::string> sockets = user_sockets();
  return sockets.empty() ? "" : sockets.front();
}

Result<Fd> listen_at(const std::string& path) {
  if (struct stat status{}; ::lstat(path.c_str(), &status) == 0) {
    if (!S_ISSOCK(status.st_mode)) return fail("{} exists and is not a socket", printable(path));
    const auto probe = connect_to(path);
    if (probe || probe.error().number == EAGAIN) return fail("another program listens on {}", printable(path));
    ::unlink(path.c_str());
  }
  Fd fd = TRY(socket_at(path, bind_privately, "listen on"));
  if (::listen(fd.get(), 65535) != 0) return fail_errno("cannot listen on {}", printable(path));
  return fd;
}

Result<Fd> connect_to(const std::string& path) { return socket_at(path, ::connect, "connect to"); }

Result<std::pair<Fd, Fd>> make_packet_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return fail_errno("cannot make a socket");
  return std::pair(Fd(ends[0]), Fd(ends[1]));
}

ssize_t send_with_fds(int socket, std::string_view bytes, std::span<const int> fds) {
  constexpr int kFlags = MSG_NOSIGNAL | MSG_DONTWAIT;  // The socket may be one whose mode a user can change.
  if (fds.empty()) return direct::send(socket, bytes, kFlags);
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostFdsInAMessage * sizeof(int))> control{};
  const cmsghdr rights{CMSG_LEN(fds.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(control.data(), &rights, sizeof rights);
  std::memcpy(&control.at(CMSG_LEN(0)), fds.data(), fds.size_bytes());
  const msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = CMSG_SPACE(fds.size_bytes())};
  return ::sendmsg(socket, &header, kFlags);
}

Result<Peer> peer_of(int socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0)
    return fail_errno("cannot learn who is at the other end of a socket");
  return Peer{credentials.pid, credentials.uid, credentials.gid};
}

PeerProcess peer_process(int socket, const Peer& peer) {
  constexpr int kPeerPidfd = 77;  // SO_PEERPIDFD, which older headers lack.
  int pidfd = -1;
  socklen_t size = sizeof pidfd;
  if (::getsockopt(socket, SOL_SOCKET, kPeerPidfd, &pidfd, &size) == 0) return {Fd(pidfd), true};
  return {errno == ENOPROTOOPT ? open_pidfd(peer.pid) : Fd()};
}

Result<std::vector<gid_t>> peer_groups(int socket) {
  std::vector<gid_t> groups(32);
  while (true) {
    auto size = static_cast<socklen_t>(groups.size() * sizeof(gid_t));
    const bool fitted = ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) == 0;
    if (!fitted && errno != ERANGE) return fail_errno("cannot learn the groups of the other end of a socket");
    groups.resize(size / sizeof(gid_t));
    if (fitted) return groups;
  }
}

}  // namespace bulkhead::os
