#pragma once

#include <optional>
#include <string>
#include <utility>

#include "base/result.hpp"

namespace bulkhead::client {

// Cuts a batch's input into items, in bounded memory.
//
// Lines are read as people save them: a byte order mark and the CR of a CRLF are dropped, and blank lines are skipped.
// Items that end with a NUL are taken exactly as they are.
class Items {
 public:
  static constexpr std::size_t kLongest = 131'071;  // The kernel's limit for one argument.

  explicit Items(char delimiter) : delimiter_(delimiter) {}

  void add(std::string_view bytes);
  void end() { ended_ = true; }

  // Nothing if more input is needed, or there is none.
  Result<std::optional<std::string>> next();

  // Once, about the first line that ends with a blank: nobody can see it, but a file name may have it.
  std::optional<std::string> take_remark() { return std::exchange(remark_, std::nullopt); }

  [[nodiscard]] bool has_ended() const { return ended_; }
  [[nodiscard]] bool is_exhausted() const { return ended_ && buffered() == 0; }
  [[nodiscard]] std::size_t buffered() const { return buffer_.size() - start_; }

  // For estimates: how many items lie in the buffer, about, and how many bytes have been read.
  [[nodiscard]] std::uint64_t items_ahead() const { return delimiters_ - std::min(delimiters_, lines_); }
  [[nodiscard]] std::uint64_t bytes_read() const { return bytes_read_; }

 private:
  [[nodiscard]] Result<std::string_view> clean(std::string_view line, bool terminated) const;

  char delimiter_;
  std::string buffer_;
  std::size_t start_ = 0;
  std::uint64_t lines_ = 0;
  std::uint64_t delimiters_ = 0;
  std::uint64_t bytes_read_ = 0;
  bool ended_ = false;
  bool remarked_ = false;
  std::optional<std::string> remark_;
};

}  // namespace bulkhead::client
