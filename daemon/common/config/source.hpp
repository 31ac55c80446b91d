// The text of the file, and the slips of typing that yaml-cpp overlooks or reports without their cause.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/result.hpp"

namespace bulkhead::config {

constexpr std::size_t kLargestFile = std::size_t{1} << 20U;

constexpr std::string_view kUnclosedQuote = "a quote opens on this line and is not closed";
constexpr std::string_view kTabIndents = "a tab indents this line; YAML allows only spaces there";

// Stops soon after kLargestFile, so that an endless file is refused like any other that is too large.
Result<std::string> read_source(const std::string& path);

// UTF-8 with LF line ends and no byte-order mark, so that yaml-cpp's positions are offsets into it.
Result<std::string> normalise_source(std::string_view bytes, const std::string& file);

// Whether `rest`, which starts at a value, starts with a quote that runs on into a line indented by `indent` or less.
bool runs_away(std::string_view rest, int indent);

// Names a character that a word processor or a web page has put in place of YAML's own.
std::optional<std::string> find_lookalike(std::string_view unquoted);

struct Slip {
  int line;
  std::string cause;
};

// The likely cause of a syntax error, looked for in the lines `first` to `last`.
std::optional<Slip> find_slip(std::string_view source, int first, int last);

}  // namespace bulkhead::config
