#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <string_view>

#include "common/os/fd.hpp"

namespace bulkhead::client {

// Writes to stdout or stderr without waiting for the reader. O_NONBLOCK cannot be set on them, since other processes
// share their flags.
class Sink {
 public:
  explicit Sink(int fd);

  // As write(2). It fails with EAGAIN where it would have to wait.
  [[nodiscard]] ssize_t write(std::string_view bytes) const;

  [[nodiscard]] bool is_pipe() const { return S_ISFIFO(type_); }

 private:
  int fd_;
  mode_t type_ = 0;
  bool may_block_ = false;
  os::Fd own_;
};

}  // namespace bulkhead::client
