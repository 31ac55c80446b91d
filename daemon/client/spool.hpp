#pragma once

#include <optional>
#include <string>

#include "os/fd.hpp"

namespace bulkhead::client {

// Bytes that are held for later: in memory while they are few, and then in a nameless file in TMPDIR.
class Spool {
 public:
  void append(std::string_view bytes);
  // Why the file takes no more. No byte is lost, but all further ones stay in memory, so the caller must stop soon.
  [[nodiscard]] const std::optional<std::string>& overflow() const { return overflow_; }
  [[nodiscard]] std::uint64_t size() const { return filed_ + memory_.size(); }
  [[nodiscard]] bool has_file() const { return static_cast<bool>(file_); }

  // Some of the bytes from `offset` on.
  [[nodiscard]] Result<std::string> read(std::uint64_t offset, std::size_t most) const;
  // Gives the disk space of bytes that will not be read again back.
  void release(std::uint64_t offset, std::size_t size);
  [[nodiscard]] bool ends_a_line() const { return ends_a_line_; }

 private:
  Result<> move_to_file();

  os::Fd file_;
  std::uint64_t filed_ = 0;
  bool ends_a_line_ = true;
  std::string memory_;  // What follows the file.
  std::optional<std::string> overflow_;
};

// A pipe from one attempt at a job to this process.
class Outlet {
 public:
  static Result<Outlet> open();

  // While we keep the writing end, the pipe never reports its end.
  [[nodiscard]] const os::SharedFd& job_end() const { return write_end_; }
  os::SharedFd take_job_end() { return std::exchange(write_end_, {}); }
  [[nodiscard]] int fd() const { return read_end_.get(); }

  // Empty if there is nothing now.
  [[nodiscard]] std::string read() const;
  // All that is in the pipe now, and no more even if a writer goes on.
  [[nodiscard]] std::string read_rest() const;

 private:
  os::Fd read_end_;
  os::SharedFd write_end_;
};

}  // namespace bulkhead::client
