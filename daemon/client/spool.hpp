#pragma once

#include <string>

#include "os/fd.hpp"

namespace bulkhead::client {

// Bytes that are held for later: in memory while they are few, and then in a nameless file in TMPDIR.
class Spool {
 public:
  Result<> append(std::string_view bytes);
  [[nodiscard]] std::uint64_t size() const { return filed_ + memory_.size(); }

  // Some of the bytes from `offset` on.
  [[nodiscard]] Result<std::string> read(std::uint64_t offset, std::size_t most) const;
  [[nodiscard]] bool ends_a_line() const { return ends_a_line_; }

 private:
  os::Fd file_;
  std::uint64_t filed_ = 0;
  bool ends_a_line_ = true;
  std::string memory_;  // What follows the file.
};

// A pipe from a job to this process. We keep its writing end too, so it can be passed again and never reports its end.
class Outlet {
 public:
  static Result<Outlet> open();

  [[nodiscard]] const os::SharedFd& job_end() const { return write_end_; }
  [[nodiscard]] int fd() const { return read_end_.get(); }

  // Empty if there is nothing now.
  [[nodiscard]] std::string read() const;

 private:
  os::Fd read_end_;
  os::SharedFd write_end_;
};

}  // namespace bulkhead::client
