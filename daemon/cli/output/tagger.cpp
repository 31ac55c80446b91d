#include "cli/output/tagger.hpp"

#include <algorithm>

#include "common/base/text.hpp"

namespace bulkhead::client {

Tagger::Tagger(std::string_view tag, bool is_for_terminal)
    : prefix_((is_for_terminal ? printable(tag) : std::string(tag)) + '\t') {}

std::string Tagger::take(std::string_view& bytes, std::size_t enough) {
  const auto next_of = [&](char letter) { return bytes.data() + std::min(bytes.find(letter), bytes.size()); };
  const char* next_newline = next_of('\n');
  const char* next_return = next_of('\r');
  std::string tagged;
  while (!bytes.empty() && tagged.size() < enough) {
    if (is_at_line_start_) tagged += prefix_;
    if (next_newline < bytes.data()) next_newline = next_of('\n');
    if (next_return < bytes.data()) next_return = next_of('\r');
    const char* end = std::min(next_newline, next_return);
    is_at_line_start_ = end != bytes.end();
    const std::string_view line = bytes.substr(0, end - bytes.data() + 1);
    tagged += line;
    bytes.remove_prefix(line.size());
  }
  return tagged;
}

}  // namespace bulkhead::client
