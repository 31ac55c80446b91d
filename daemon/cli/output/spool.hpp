#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "common/os/fd.hpp"

namespace bulkhead::client {

// The start of a buffer that is used again and again, and so is cleared only as far as it grows.
inline std::span<char> room_in(std::string& buffer, std::size_t size) {
  if (buffer.size() < size) buffer.resize(size);
  return {buffer.data(), size};
}

// As far as the user's limits allow. One that is wider already stays so.
void widen_pipe(int pipe, std::size_t size);

// Bytes that are held for later: in memory while they are few, and then in a nameless file in TMPDIR.
class Spool {
 public:
  void append(std::string_view bytes);
  // Why the file takes no more. No byte is lost, but all further ones stay in memory, so the caller must stop soon.
  [[nodiscard]] const std::optional<std::string>& overflow() const { return overflow_; }
  [[nodiscard]] std::uint64_t size() const { return filed_ + memory_.size(); }
  [[nodiscard]] bool has_file() const { return static_cast<bool>(file_); }

  // Some of the bytes from `offset` on, copied into `buffer`.
  Result<std::string_view> read(std::uint64_t offset, std::size_t most, std::string& buffer) const;
  // Passes a pipe some of the file's pages, without a copy or a wait. Those must never be released, since that may fill
  // them with zeros while the pipe has them. The result is that of splice(2), and zero past the file.
  [[nodiscard]] ssize_t splice(std::uint64_t offset, int pipe) const;
  // Whether the disk has so much room that nothing need be released.
  [[nodiscard]] bool has_ample_room() const;
  // The bytes before `offset` will not be read again. Their disk space is given back, at once where that is short.
  void release_before(std::uint64_t offset);
  [[nodiscard]] bool ends_a_line() const { return ends_a_line_; }

 private:
  Result<> add_to_file(std::string_view bytes);

  os::Fd file_;
  std::uint64_t filed_ = 0;
  std::uint64_t released_ = 0;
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
  std::string_view read(std::string& buffer);
  // All that is in the pipe now, and no more even if a writer goes on.
  [[nodiscard]] std::string read_rest() const;

 private:
  static constexpr std::size_t kUsualWidth = 65536;

  os::Fd read_end_;
  os::SharedFd write_end_;
  std::size_t width_ = kUsualWidth;
};

}  // namespace bulkhead::client
