#pragma once

#include <climits>
#include <string_view>

#include "common/os/fd.hpp"

namespace bulkhead::client {

// A pipe to a job's stdin that tells exactly how much the job has read.
//
// The kernel wakes a writer only when a full pipe gets room. So the pipe is as wide as the job's appetite and no wider,
// and whenever it has room, what the job has left is taken back and lent again with more.
class InputLoan {
 public:
  static constexpr std::size_t kWidest = 262144;

  static Result<InputLoan> open();

  [[nodiscard]] const os::SharedFd& job_end() const { return read_end_; }
  // It is writable when it is time to `settle`. Negative once it is closed.
  [[nodiscard]] int fd() const { return write_end_.get(); }
  [[nodiscard]] std::size_t width() const { return width_; }

  // After `settle`, one of these three.
  void lend(std::string_view bytes);
  // As tee(2): the bytes stay in `pipe` too.
  ssize_t lend_from(int pipe);
  void close() { write_end_.reset(); }

  // Empties the pipe, and returns how many of the bytes that were lent last the job has read.
  Result<std::size_t> settle();

 private:
  void resize(std::size_t width);

  os::SharedFd read_end_;  // Held, so that a job that closes its stdin cannot cause a SIGPIPE here.
  os::Fd write_end_;
  os::Fd nowhere_;  // /dev/null, for what the job has left.
  std::size_t width_ = PIPE_BUF;
  std::size_t lent_ = 0;
};

}  // namespace bulkhead::client
