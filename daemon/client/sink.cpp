#include "client/sink.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "os/file.hpp"

namespace bulkhead::client {
namespace {

// Opening the master's side of a pseudo-terminal again would make a new one.
bool can_be_opened_again(int terminal) {
  unsigned number = 0;
  return ::ioctl(terminal, TIOCGPTN, &number) != 0;
}

}  // namespace

// A pipe or a socket that is ready takes PIPE_BUF bytes, but a terminal may have room for just one. So a terminal is
// opened again, with flags of our own, where we have the right to.
Sink::Sink(int fd) : fd_(fd) {
  if (::isatty(fd) == 0 || !can_be_opened_again(fd)) return;
  terminal_ = os::open_file(text("/proc/self/fd/{}", fd), O_WRONLY | O_NONBLOCK | O_NOCTTY).value_or(os::Fd());
}

ssize_t Sink::write(std::string_view bytes) const {
  if (pollfd ready{fd_, POLLOUT}; ::poll(&ready, 1, 0) <= 0) {
    errno = EAGAIN;
    return -1;
  }
  return ::write(terminal_ ? terminal_.get() : fd_, bytes.data(), std::min<std::size_t>(bytes.size(), PIPE_BUF));
}

}  // namespace bulkhead::client
