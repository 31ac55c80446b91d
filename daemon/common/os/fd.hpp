#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "common/base/result.hpp"

namespace bulkhead::os {

// The one owner of a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int number) : number_(number) {}
  Fd(Fd&& other) noexcept : number_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd() { reset(); }

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }
  void reset(int number = -1);

 private:
  int number_ = -1;
};

// How many descriptors are open on behalf of someone.
using FdMeter = std::shared_ptr<std::size_t>;

// A descriptor on its way between processes. It stays open while a queued message or a later launch needs it.
class SharedFd {
 public:
  SharedFd() = default;
  explicit SharedFd(Fd fd);

  // One that outlives every use, such as stdin.
  static SharedFd borrowed(int number);

  // One that a user passed. Closing it can block, on NFS for example, and then happens on another thread.
  static SharedFd foreign(Fd fd, const FdMeter& meter);

  [[nodiscard]] int get() const { return number_ ? *number_ : -1; }
  explicit operator bool() const { return number_ != nullptr; }

 private:
  std::shared_ptr<const int> number_;
};

using SharedFds = std::vector<SharedFd>;

struct Pipe {
  Fd read_end;
  Fd write_end;
};

// Both ends block, and close on exec.
Result<Pipe> make_pipe();
void set_nonblocking(int fd);

// Opens /dev/null in place of a closed stdin, stdout or stderr, so that no later descriptor is taken for one.
void fill_standard_fds();

// Raises the soft limit on open files to the hard one, and returns it.
std::size_t raise_fd_limit();

}  // namespace bulkhead::os
