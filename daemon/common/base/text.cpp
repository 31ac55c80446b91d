#include "common/base/text.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>

namespace bulkhead {
namespace {

unsigned byte_at(std::string_view bytes, std::size_t index) { return static_cast<unsigned char>(bytes[index]); }

char32_t code_point(std::string_view sequence) {
  char32_t point = byte_at(sequence, 0) & (sequence.size() == 1 ? 0x7fU : 0x7fU >> sequence.size());
  for (std::size_t index = 1; index < sequence.size(); ++index)
    point = point << 6U | (byte_at(sequence, index) & 0x3fU);
  return point;
}

bool is_harmless(char32_t point) {
  const bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
  const bool reorders = point == 0x61c || point == 0x200e || point == 0x200f || (point >= 0x2028 && point <= 0x202e) ||
                        (point >= 0x2066 && point <= 0x2069);
  const bool illegal_in_xml = point == 0xfffe || point == 0xffff;
  return !control && !reorders && !illegal_in_xml;
}

// Whether a shell takes it as it is. A start of the daemon asks this of every argument of every queued job.
bool is_plain(std::string_view word) {
  static constexpr auto kIsPlain = [] {
    std::array<bool, 256> table{};
    for (const char letter : std::string_view("%+,-./:=@_0123456789")) table.at(letter) = true;
    for (char letter = 'a'; letter <= 'z'; ++letter) table.at(letter) = table.at(letter - 'a' + 'A') = true;
    return table;
  }();
  return !word.empty() && std::ranges::all_of(word, [](unsigned char letter) { return kIsPlain[letter]; });
}

std::string quote_word(std::string_view word) {
  if (word.find('\'') == std::string::npos && printable(word) == word) return text("'{}'", word);
  std::string escaped;
  for (const char letter : word) {
    if (letter == '\'' || letter == '\\') escaped += '\\';
    escaped += letter;
  }
  return text("$'{}'", printable(escaped));
}

// Edits that turn one word into the other; swapping two neighbours is one edit.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::vector<std::size_t>> cost(from.size() + 1, std::vector<std::size_t>(to.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (std::size_t i = 1; i <= from.size(); ++i) {
    cost[i][0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      const std::size_t replace = cost[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      cost[i][j] = std::min({replace, cost[i - 1][j] + 1, cost[i][j - 1] + 1});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

}  // namespace

std::string_view trim(std::string_view string) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = string.find_first_not_of(kSpace);
  if (first == std::string::npos) return string.substr(string.size());
  return string.substr(first, string.find_last_not_of(kSpace) - first + 1);
}

std::string lowercase(std::string_view string) {
  std::string lower(string);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::vector<std::string_view> split(std::string_view string, char separator) {
  std::vector<std::string_view> pieces;
  while (!string.empty()) {
    const std::string_view piece = string.substr(0, string.find(separator));
    if (!piece.empty()) pieces.push_back(piece);
    string.remove_prefix(std::min(string.size(), piece.size() + 1));
  }
  return pieces;
}

std::string count_of(std::uint64_t count, std::string_view noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::size_t utf8_length(std::string_view bytes) {
  const unsigned lead = byte_at(bytes, 0);
  if (lead < 0x80) return 1;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const std::size_t length = 2U + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  if (bytes.size() < length) return 0;
  for (std::size_t index = 1; index < length; ++index) {
    if ((byte_at(bytes, index) & 0xc0U) != 0x80) return 0;
  }
  const char32_t point = code_point(bytes.substr(0, length));
  const bool overlong = (length == 3 && point < 0x800) || (length == 4 && point < 0x10000);
  return overlong || (point >= 0xd800 && point < 0xe000) || point > 0x10ffff ? 0 : length;
}

bool is_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t length = byte_at(bytes, 0) < 0x80 ? 1 : utf8_length(bytes);
    if (length == 0) return false;
    bytes.remove_prefix(length);
  }
  return true;
}

std::string printable(std::string_view bytes) {
  const auto is_visible_ascii = [](char byte) { return byte >= ' ' && byte <= '~'; };
  std::string shown(bytes.begin(), std::ranges::find_if_not(bytes, is_visible_ascii));
  bytes.remove_prefix(shown.size());
  while (!bytes.empty()) {
    std::size_t length = utf8_length(bytes);
    if (length > 0 && is_harmless(code_point(bytes.substr(0, length)))) {
      shown += bytes.substr(0, length);
    } else {
      length = 1;
      switch (bytes.front()) {
        case '\n': shown += "\\n"; break;
        case '\r': shown += "\\r"; break;
        case '\t': shown += "\\t"; break;
        default: shown += text("\\x{:02x}", byte_at(bytes, 0));
      }
    }
    bytes.remove_prefix(length);
  }
  return shown;
}

std::string shorten(std::string_view string, std::size_t limit) {
  if (string.size() <= limit) return std::string(string);
  std::size_t end = limit - std::min<std::size_t>(limit, 3);
  while (end > 0 && (byte_at(string, end) & 0xc0U) == 0x80) --end;
  return text("{}...", string.substr(0, end));
}

std::string in_quotes(std::string_view bytes) { return text("'{}'", printable(shorten(bytes, 200))); }

std::string shell_words(const Words& words, std::size_t limit) {
  std::string line;
  line.reserve(std::min(words.joined.size(), limit));
  for (std::string_view rest = words.joined; !rest.empty() && line.size() <= limit;) {
    const std::string_view word = rest.substr(0, rest.find('\0'));
    rest.remove_prefix(std::min(rest.size(), word.size() + 1));
    if (!line.empty()) line += ' ';
    const std::string_view shown = word.substr(0, limit + 1);
    if (is_plain(shown)) {
      line += shown;
    } else {
      line += quote_word(shown);
    }
  }
  if (line.size() > limit) return shorten(line, limit);
  return line;
}

std::string suggestion(std::string_view word, std::span<const std::string_view> known) {
  const std::string typed = lowercase(word.substr(0, 64));
  std::string_view best;
  const std::size_t letters = typed.size() - (typed.starts_with("--") ? 2 : 0);
  std::size_t best_distance = std::max<std::size_t>(1, letters / 3) + 1;
  for (const std::string_view candidate : known) {
    const std::size_t distance = edit_distance(typed, lowercase(candidate));
    if (distance >= best_distance) continue;
    best = candidate;
    best_distance = distance;
  }
  return best.empty() ? "" : text("; did you mean '{}'?", best);
}

std::uint64_t checksum(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace bulkhead
