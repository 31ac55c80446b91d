// The system calls of every request, made directly. In a process with threads, glibc's wrappers allow for
// pthread_cancel, which nothing here uses, with two atomic operations each.
#pragma once

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <span>
#include <string_view>

namespace bulkhead::os::direct {

inline ssize_t read(int fd, std::span<char> space) { return ::syscall(SYS_read, fd, space.data(), space.size()); }
inline ssize_t write(int fd, std::string_view bytes) { return ::syscall(SYS_write, fd, bytes.data(), bytes.size()); }
inline ssize_t recvmsg(int fd, msghdr& header, int flags) { return ::syscall(SYS_recvmsg, fd, &header, flags); }

inline ssize_t send(int fd, std::string_view bytes, int flags) {
  return ::syscall(SYS_sendto, fd, bytes.data(), bytes.size(), flags, nullptr, 0);
}

inline int epoll_wait(int fd, std::span<epoll_event> space, int milliseconds) {
  return static_cast<int>(::syscall(SYS_epoll_pwait, fd, space.data(), space.size(), milliseconds, nullptr, 0));
}

}  // namespace bulkhead::os::direct
