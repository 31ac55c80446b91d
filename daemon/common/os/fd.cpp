#include "common/os/fd.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>

#include "common/os/closer.hpp"

namespace bulkhead::os {

void Fd::reset(int number) {
  if (number_ >= 0) {
    const int earlier_error = errno;
    ::close(number_);
    errno = earlier_error;
  }
  number_ = number;
}

SharedFd::SharedFd(Fd fd)
    : number_(new int(fd.release()), [](const int* number) {
        ::close(*number);
        delete number;
      }) {}

SharedFd SharedFd::borrowed(int number) {
  SharedFd shared;
  shared.number_ = std::make_shared<const int>(number);
  return shared;
}

SharedFd SharedFd::foreign(Fd fd, const FdMeter& meter) {
  if (meter) ++*meter;
  SharedFd shared;
  shared.number_.reset(new int(fd.release()), [meter](const int* number) {
    close_without_blocking(Fd(*number));
    if (meter) --*meter;
    delete number;
  });
  return shared;
}

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot make a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

void set_nonblocking(int fd) { ::fcntl(fd, F_SETFL, O_NONBLOCK); }

void fill_standard_fds() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // Opened the wrong way round, so that using it fails with EBADF as it would have.
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

std::size_t raise_fd_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

}  // namespace bulkhead::os
