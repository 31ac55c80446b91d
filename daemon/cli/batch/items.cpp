#include "cli/batch/items.hpp"

#include <algorithm>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::client {

Result<std::string_view> without_byte_order_mark(std::string_view line, bool is_first) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (is_first && (line.starts_with("\xff\xfe") || line.starts_with("\xfe\xff"))) {
    return fail("the text is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`");
  }
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());  // Also where files were joined.
  return line;
}

std::string Item::label() const {
  std::string label = arguments;
  std::ranges::replace(label, '\0', ' ');
  return label;
}

void Items::add(std::string_view bytes) {
  if (start_ > buffered()) buffer_.erase(0, std::exchange(start_, 0));
  buffer_ += bytes;
  bytes_read_ += bytes.size();
  delimiters_ += std::ranges::count(bytes, delimiter_);
}

Result<std::optional<Item>> Items::next() {
  while (buffered() > 0) {
    const std::string_view rest = std::string_view(buffer_).substr(start_);
    const std::size_t end = rest.find(delimiter_);
    const bool terminated = end != std::string::npos;
    if (!terminated && !ended_ && rest.size() <= kLongest + 4) break;

    ++lines_;
    start_ += terminated ? end + 1 : rest.size();
    TRY(add_to_group(rest.substr(0, end), terminated));
    if (group_ && lines_ % lines_in_each_ == 0) return std::exchange(group_, std::nullopt);
  }
  if (!ended_) return std::nullopt;
  return std::exchange(group_, std::nullopt);
}

Result<> Items::add_to_group(std::string_view line, bool terminated) {
  if (delimiter_ == '\n') line = TRY(clean(line, terminated));
  if (line.size() > kLongest)
    return fail("item {} is longer than {} bytes, the most that one argument can hold", lines_, kLongest);
  if (delimiter_ == '\n' && trim(line).empty()) return {};
  if (delimiter_ == '\n' && (line.ends_with(' ') || line.ends_with('\t')) && !remarked_) {
    remarked_ = true;
    remark_ = text("line {} ends with a blank, which stays part of the item: {}", lines_, in_quotes(line));
  }
  if (!group_) {
    group_ = {(lines_ - 1) / lines_in_each_ + 1, std::string(line)};
    return {};
  }
  group_->arguments.append(1, '\0').append(line);
  if (group_->arguments.size() <= kLongestGroup) return {};
  return fail("at line {}, the arguments of one command pass {}; lower -n", lines_, format_size(kLongestGroup));
}

Result<std::string_view> Items::clean(std::string_view line, bool terminated) const {
  line = TRY(without_byte_order_mark(line, lines_ == 1));
  if (line.find('\0') != std::string::npos) {
    return fail("line {} holds a NUL, which no argument can; pass -0 if NULs end the items, or convert UTF-16 to UTF-8",
                lines_);
  }
  while (line.ends_with('\r')) line.remove_suffix(1);
  if (lines_ == 1 && !terminated && line.find('\r') != std::string::npos) {
    return fail(R"(the input's lines end with a bare CR; convert them with `tr '\r' '\n'`)");
  }
  return line;
}

}  // namespace bulkhead::client
