#include "cli/output/sink.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <climits>

#include "common/os/file.hpp"

namespace bulkhead::client {
namespace {

// Opening the master's side of a pseudo-terminal again would make a new one.
bool can_be_opened_again(int terminal) {
  unsigned number = 0;
  return ::ioctl(terminal, TIOCGPTN, &number) != 0;
}

}  // namespace

// A pipe that is ready may take only PIPE_BUF bytes, and a terminal just one. So both are opened again, with flags of
// our own, where we have the right to.
Sink::Sink(int fd) : fd_(fd) {
  struct stat status {};
  ::fstat(fd, &status);
  type_ = status.st_mode;
  const bool is_terminal = ::isatty(fd) != 0;
  if (is_pipe() || (is_terminal && can_be_opened_again(fd))) {
    own_ = os::open_file(text("/proc/self/fd/{}", fd), O_WRONLY | O_NONBLOCK | O_NOCTTY).value_or(os::Fd());
  }
  may_block_ = (is_pipe() || is_terminal) && !own_;
}

ssize_t Sink::write(std::string_view bytes) const {
  if (pollfd ready{fd_, POLLOUT}; ::poll(&ready, 1, 0) <= 0) {
    errno = EAGAIN;
    return -1;
  }
  if (S_ISSOCK(type_)) return ::send(fd_, bytes.data(), bytes.size(), MSG_DONTWAIT);
  if (may_block_) bytes = bytes.substr(0, PIPE_BUF);
  return ::write(own_ ? own_.get() : fd_, bytes.data(), bytes.size());
}

}  // namespace bulkhead::client
