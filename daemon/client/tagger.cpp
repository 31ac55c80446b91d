#include "client/tagger.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace bulkhead::client {

Tagger::Tagger(std::string_view tag, bool is_for_terminal)
    : prefix_((is_for_terminal ? printable(tag) : std::string(tag)) + '\t') {}

std::string Tagger::take(std::string_view& bytes, std::size_t enough) {
  std::string tagged;
  while (!bytes.empty() && tagged.size() < enough) {
    if (is_at_line_start_) tagged += prefix_;
    const auto* end = std::ranges::find_if(bytes, [](char letter) { return letter == '\n' || letter == '\r'; });
    is_at_line_start_ = end != bytes.end();
    const std::string_view line = bytes.substr(0, end - bytes.begin() + 1);
    tagged += line;
    bytes.remove_prefix(line.size());
  }
  return tagged;
}

}  // namespace bulkhead::client
