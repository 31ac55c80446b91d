#include "common/config/source.hpp"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <cstdio>
#include <memory>

#include "common/config/spot.hpp"

namespace bulkhead::config {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kNowhere = std::string_view::npos;

struct Lookalike {
  std::string_view character;
  std::string_view name;
  bool only_first;  // Further into a word it is ordinary text, as an apostrophe is.
};

constexpr auto kLookalikes = std::to_array<Lookalike>({
    {"\u00a0", "a non-breaking space (U+00A0)", false},
    {"\u202f", "a non-breaking space (U+202F)", false},
    {"\u3000", "a wide space (U+3000)", false},
    {"\u200b", "a zero-width space (U+200B)", false},
    {"\ufeff", "a byte-order mark (U+FEFF)", false},
    {"\u2013", "a long dash (U+2013)", false},
    {"\u2212", "a minus sign (U+2212)", false},
    {"\u2014", "a long dash (U+2014)", true},
    {"\u2018", "a curly quote (U+2018)", true},
    {"\u2019", "a curly quote (U+2019)", true},
    {"\u201c", "a curly quote (U+201C)", true},
    {"\u201d", "a curly quote (U+201D)", true},
    {"\u201e", "a curly quote (U+201E)", true},
});

Result<std::string> convert(std::string bytes, const char* encoding) {
  iconv_t converter = ::iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return fail("cannot read {}; save it as UTF-8", encoding);
  std::string converted(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = converted.data();
  std::size_t unread = bytes.size();
  std::size_t room = converted.size();
  ::iconv(converter, &in, &unread, &out, &room);
  ::iconv_close(converter);
  if (unread > 0) return fail("the file starts as {} but does not go on so; save it as UTF-8", encoding);
  converted.resize(converted.size() - room);
  return converted;
}

Result<std::string> to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe\0\0"sv) || bytes.starts_with("\0\0\xfe\xff"sv)) {
    return convert(std::string(bytes), "UTF-32");
  }
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) return convert(std::string(bytes), "UTF-16");
  while (bytes.starts_with("\ufeff")) bytes.remove_prefix("\ufeff"sv.size());
  return std::string(bytes);
}

// YAML allows a tab on an empty line and before a comment, but yaml-cpp takes it for indentation.
std::string without_idle_tabs(std::string_view source) {
  std::string kept;
  while (!source.empty()) {
    std::string_view line = source.substr(0, std::min(source.find('\n'), source.size() - 1) + 1);
    source.remove_prefix(line.size());
    const bool idle =
        trim(line).empty() ? line.find('\t') != kNowhere : line.starts_with('\t') && trim(line).starts_with('#');
    if (idle) line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t")));
    kept += line;
  }
  return kept;
}

bool is_quote(char letter) { return letter == '"' || letter == '\''; }

// The position of the quote that closes the one at the start of `quoted`.
std::size_t closing_quote(std::string_view quoted) {
  const std::string_view escape = quoted.front() == '"' ? "\\" : "''";
  for (std::size_t at = 1; at < quoted.size(); ++at) {
    if (quoted.substr(at).starts_with(escape)) {
      ++at;
    } else if (quoted[at] == quoted.front()) {
      return at;
    }
  }
  return kNowhere;
}

// The line without its comment and its quoted text; nothing if a quote stays open.
std::optional<std::string> bare_part(std::string_view line) {
  std::string bare;
  while (!line.empty()) {
    const bool starts_word = bare.empty() || " \t[{,"sv.find(bare.back()) != kNowhere;
    if (starts_word && line.front() == '#') break;
    const std::size_t last = starts_word && is_quote(line.front()) ? closing_quote(line) : 0;
    if (last == kNowhere) return std::nullopt;
    bare += line.front();
    line.remove_prefix(last + 1);
  }
  return bare;
}

std::optional<std::string> slip_in(std::string_view line) {
  if (line.starts_with("```")) return "this is a Markdown code fence, not YAML; remove the line";
  const std::optional<std::string> bare = bare_part(line);
  if (!bare) return std::string(kUnclosedQuote);
  if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != kNowhere) return std::string(kTabIndents);
  for (const std::string_view word : split(*bare, ' ')) {
    if (auto lookalike = find_lookalike(word)) return lookalike;
    if (word.starts_with('[') && word.find("]:") != kNowhere) {
      return text("an IPv6 address needs quotes, as in \"{}\"", printable(shorten(word, 60)));
    }
  }
  return std::nullopt;
}

}  // namespace

Result<std::string> read_source(const std::string& path) {
  const auto close = [](std::FILE* file) { static_cast<void>(std::fclose(file)); };
  std::string bytes(kLargestFile + 1, '\0');
  const std::string name = printable(path);
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "re"), close);
  if (file) bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) return fail_errno("{}: cannot read the configuration", name);
  return bytes;
}

Result<std::string> normalise_source(std::string_view bytes, const std::string& file) {
  Spot spot{file};
  if (bytes.size() > kLargestFile) return spot.refuse("the file is larger than 1M, the most that is allowed");
  std::string source;
  char previous = 0;
  for (const char letter : TRY(spot.locate(to_utf8(bytes)))) {
    if (std::exchange(previous, letter) == '\r' && letter == '\n') continue;
    source += letter == '\r' ? '\n' : letter;
    if (source.back() == '\n') {
      ++spot.line;
    } else if (letter != '\t' && std::iscntrl(static_cast<unsigned char>(letter)) != 0) {
      // yaml-cpp takes some of these for the end of the file, and drops the rest without a word.
      return spot.refuse("the control character {} is not allowed; save the file as plain UTF-8 text",
                         in_quotes({&letter, 1}));
    }
  }
  return without_idle_tabs(source);
}

bool runs_away(std::string_view rest, int indent) {
  while (rest.starts_with('&') || rest.starts_with('!')) {  // An anchor or a tag.
    rest = trim(rest.substr(std::min(rest.size(), rest.find_first_of(" \t\n"))));
  }
  if (rest.empty() || !is_quote(rest.front())) return false;
  const std::size_t end = closing_quote(rest);
  if (end == kNowhere) return true;
  const auto lines = split(rest.substr(0, end + 1), '\n');
  return std::any_of(lines.begin() + 1, lines.end(), [indent](std::string_view line) {
    return !trim(line).empty() && static_cast<int>(line.find_first_not_of(' ')) <= indent;
  });
}

std::optional<std::string> find_lookalike(std::string_view unquoted) {
  for (const auto& [character, name, only_first] : kLookalikes) {
    if (only_first ? unquoted.starts_with(character) : unquoted.find(character) != kNowhere) {
      return text("this line has {}; retype it in plain ASCII, or put the value in straight quotes if it is meant",
                  name);
    }
  }
  return std::nullopt;
}

std::optional<Slip> find_slip(std::string_view source, int first, int last) {
  for (int number = 1; number <= last && !source.empty(); ++number) {
    const std::string_view line = source.substr(0, source.find('\n'));
    source.remove_prefix(std::min(source.size(), line.size() + 1));
    if (number < first) continue;
    if (auto cause = slip_in(line)) return Slip{number, std::move(*cause)};
  }
  return std::nullopt;
}

}  // namespace bulkhead::config
