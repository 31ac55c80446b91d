// Strings, and the rules by which users' bytes stay harmless text in a terminal or a log.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/bytes.hpp"
#include "common/base/format.hpp"

namespace bulkhead {

std::string_view trim(std::string_view string);
std::string lowercase(std::string_view string);

// The pieces between separators, without the empty ones.
std::vector<std::string_view> split(std::string_view string, char separator);

template <class Range>
std::string join(const Range& parts, std::string_view separator) {
  std::string joined;
  std::string_view next_separator;
  for (const auto& part : parts) {
    joined += text("{}{}", next_separator, part);
    next_separator = separator;
  }
  return joined;
}

// "1 job", "2 jobs".
std::string count_of(std::uint64_t count, std::string_view noun);

// The length of the well-formed UTF-8 sequence at the start of `bytes`, or 0.
std::size_t utf8_length(std::string_view bytes);
bool is_utf8(std::string_view bytes);

// Spells out control characters, marks that reorder text, and bytes that are not UTF-8, as in \x1b.
std::string printable(std::string_view bytes);

// At most `limit` bytes, cut between characters and ended by "..." if anything is missing.
std::string shorten(std::string_view string, std::size_t limit);

// A value for a message: printable, short and in quotes.
std::string in_quotes(std::string_view bytes);

// A printable command line that bash reads back as the same words, unless it had to be cut at `limit` bytes.
std::string shell_words(const Words& words, std::size_t limit);

// "; did you mean 'queue'?" if one of `known` is close to `word`, else nothing.
std::string suggestion(std::string_view word, std::span<const std::string_view> known);

// FNV-1a: the same on every machine and in every release.
std::uint64_t checksum(std::string_view bytes);

}  // namespace bulkhead
