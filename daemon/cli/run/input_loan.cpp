#include "cli/run/input_loan.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "common/os/file.hpp"

namespace bulkhead::client {

Result<InputLoan> InputLoan::open() {
  os::Pipe pipe = TRY(os::make_pipe());
  os::set_nonblocking(pipe.write_end.get());
  InputLoan loan;
  loan.read_end_ = os::SharedFd(std::move(pipe.read_end));
  loan.write_end_ = std::move(pipe.write_end);
  loan.nowhere_ = TRY(os::open_dev_null());
  loan.resize(PIPE_BUF);
  return loan;
}

void InputLoan::resize(std::size_t width) {
  width = std::clamp<std::size_t>(width, PIPE_BUF, kWidest);
  if (::fcntl(fd(), F_SETPIPE_SZ, static_cast<int>(width)) > 0) width_ = width;
}

void InputLoan::lend(std::string_view bytes) {
  lent_ = std::max<ssize_t>(::write(fd(), bytes.data(), bytes.size()), 0);
}

ssize_t InputLoan::lend_from(int pipe) {
  const ssize_t count = ::tee(pipe, fd(), width_, SPLICE_F_NONBLOCK);
  lent_ = std::max<ssize_t>(count, 0);
  return count;
}

Result<std::size_t> InputLoan::settle() {
  if (lent_ == 0) return 0;
  // Unlike read, this does not wait though the job's end blocks. It holds the pipe's lock, so no byte goes to both.
  const ssize_t unread = ::splice(read_end_.get(), nullptr, nowhere_.get(), nullptr, lent_, SPLICE_F_NONBLOCK);
  if (unread < 0 && errno != EAGAIN) return fail_errno("cannot take back the input that the job has not read");
  const std::size_t read = lent_ - std::max<ssize_t>(unread, 0);
  if (read < width_ / 4) {
    resize(width_ / 2);
  } else if (read == lent_ && read >= width_ / 2 && width_ < kWidest) {
    resize(2 * width_);
  }
  lent_ = 0;
  return read;
}

}  // namespace bulkhead::client
