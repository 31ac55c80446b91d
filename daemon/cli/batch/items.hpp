#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "common/base/result.hpp"

namespace bulkhead::client {

// Fails for the mark of UTF-16.
Result<std::string_view> without_byte_order_mark(std::string_view line, bool is_first);

// What one job of a batch gets.
struct Item {
  std::uint64_t number = 0;  // From 1.
  std::string arguments;     // NULs part them.

  // With spaces between the arguments.
  [[nodiscard]] std::string label() const;
};

// Cuts a batch's input into items, in bounded memory.
//
// Lines are read as people save them: a byte order mark and the CR of a CRLF are dropped, and blank lines are skipped.
// Items that end with a NUL are taken exactly as they are.
//
// Blank lines count towards numbers and groups, as in GNU parallel, so that both tools mean the same by a job log.
class Items {
 public:
  static constexpr std::size_t kLongest = 131'071;                     // The kernel's limit for one argument.
  static constexpr std::size_t kLongestGroup = std::size_t{2} << 20U;  // Its usual limit for all together.

  explicit Items(char delimiter, unsigned lines_in_each = 1) : delimiter_(delimiter), lines_in_each_(lines_in_each) {}

  void add(std::string_view bytes);
  void end() { ended_ = true; }

  // Nothing if more input is needed, or there is none.
  Result<std::optional<Item>> next();

  // Once, about the first line that ends with a blank: nobody can see it, but a file name may have it.
  std::optional<std::string> take_remark() { return std::exchange(remark_, std::nullopt); }

  [[nodiscard]] bool has_ended() const { return ended_; }
  [[nodiscard]] bool is_exhausted() const { return ended_ && buffered() == 0 && !group_; }
  [[nodiscard]] std::size_t buffered() const { return buffer_.size() - start_; }

  // For estimates: how many items lie in the buffer, about, and how many bytes have been read.
  [[nodiscard]] std::uint64_t items_ahead() const {
    return (delimiters_ - std::min(delimiters_, lines_) + lines_in_each_ - 1) / lines_in_each_;
  }
  [[nodiscard]] std::uint64_t bytes_read() const { return bytes_read_; }

 private:
  Result<> add_to_group(std::string_view line, bool terminated);
  [[nodiscard]] Result<std::string_view> clean(std::string_view line, bool terminated) const;

  char delimiter_;
  unsigned lines_in_each_;
  std::optional<Item> group_;  // It waits for further lines.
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
