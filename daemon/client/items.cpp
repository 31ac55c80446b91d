#include "client/items.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace bulkhead::client {

void Items::add(std::string_view bytes) {
  if (start_ > buffered()) buffer_.erase(0, std::exchange(start_, 0));
  buffer_ += bytes;
  bytes_read_ += bytes.size();
  delimiters_ += std::ranges::count(bytes, delimiter_);
}

Result<std::optional<std::string>> Items::next() {
  while (buffered() > 0) {
    const std::string_view rest = std::string_view(buffer_).substr(start_);
    const std::size_t end = rest.find(delimiter_);
    const bool terminated = end != std::string::npos;
    if (!terminated && !ended_ && rest.size() <= kLongest + 4) break;

    ++lines_;
    start_ += terminated ? end + 1 : rest.size();
    const std::string_view item =
        delimiter_ == '\n' ? TRY(clean(rest.substr(0, end), terminated)) : rest.substr(0, end);
    if (item.size() > kLongest)
      return fail("item {} is longer than {} bytes, the most that one argument can hold", lines_, kLongest);
    if (delimiter_ != '\n') return std::string(item);
    if (trim(item).empty()) continue;
    if ((item.ends_with(' ') || item.ends_with('\t')) && !remarked_) {
      remarked_ = true;
      remark_ = text("line {} ends with a blank, which stays part of the item: {}", lines_, in_quotes(item));
    }
    return std::string(item);
  }
  return std::nullopt;
}

Result<std::string_view> Items::clean(std::string_view line, bool terminated) const {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (lines_ == 1 && (line.starts_with("\xff\xfe") || line.starts_with("\xfe\xff"))) {
    return fail("the input is UTF-16; convert it with `iconv -f UTF-16 -t UTF-8`");
  }
  if (line.find('\0') != std::string::npos) {
    return fail("line {} holds a NUL, which no argument can; pass -0 if NULs end the items, or convert UTF-16 to UTF-8",
                lines_);
  }
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());  // Also where files were joined.
  while (line.ends_with('\r')) line.remove_suffix(1);
  if (lines_ == 1 && !terminated && line.find('\r') != std::string::npos) {
    return fail(R"(the input's lines end with a bare CR; convert them with `tr '\r' '\n'`)");
  }
  return line;
}

}  // namespace bulkhead::client
