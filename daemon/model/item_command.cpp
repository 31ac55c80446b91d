#include "model/item_command.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace bulkhead {
namespace {

using Part = ItemCommand::Part;

// By Part.
constexpr auto kStrings = std::to_array<std::string_view>({"{}", "{.}", "{/}", "{//}", "{/.}", "{#}"});
constexpr auto kUnknownStrings = std::to_array<std::string_view>({"{%}", "{=", "{1.}", "{1/}", "{1//}", "{1/.}"});

std::string_view name_of_file(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string_view without_extension(std::string_view path) {
  const std::size_t dot = path.find_last_of("./");
  return dot != std::string::npos && path[dot] == '.' ? path.substr(0, dot) : path;
}

std::string_view without_final_slashes(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path;
}

// As dirname(1).
std::string_view folder_of(std::string_view path) {
  const std::size_t slash = without_final_slashes(path).rfind('/');
  return slash == std::string::npos ? "." : without_final_slashes(path.substr(0, slash + 1));
}

bool is_unknown_string(std::string_view rest, std::string_view start) {
  if (!rest.starts_with(start)) return false;
  return start != "{=" || rest.substr(0, std::min<std::size_t>(rest.find('\0'), 1000)).find("=}") != std::string::npos;
}

}  // namespace

Result<ItemCommand> ItemCommand::parse(const Words& command) {
  ItemCommand parsed;
  std::string_view rest = command.joined;
  for (std::size_t brace = rest.find('{'); brace != std::string::npos; brace = rest.find('{')) {
    // ${#} and the like are the shell's.
    const bool follows_dollar = rest.substr(0, brace).ends_with('$') && !rest.substr(brace).starts_with("{}");
    parsed.text_ += rest.substr(0, brace);
    rest.remove_prefix(brace);
    const auto* known = std::ranges::find_if(kStrings, [&](std::string_view one) { return rest.starts_with(one); });
    if (known != kStrings.end() && !follows_dollar) {
      parsed.places_.push_back({parsed.text_.size(), static_cast<Part>(known - kStrings.begin())});
      rest.remove_prefix(known->size());
      continue;
    }
    for (const std::string_view unknown : kUnknownStrings) {
      if (follows_dollar || !is_unknown_string(rest, unknown)) continue;
      return fail("has GNU parallel's {}, which bulkhead does not replace; it has {}", in_quotes(unknown),
                  join(kStrings, " "));
    }
    parsed.text_ += '{';
    rest.remove_prefix(1);
  }
  parsed.text_ += rest;
  if (parsed.places_.empty()) {
    parsed.places_.push_back({parsed.text_.size(), Part::whole});
    parsed.text_ += '\0';
  }
  return parsed;
}

Words ItemCommand::fill(std::string_view item, std::uint64_t number, std::size_t limit) const {
  const std::string digits = std::to_string(number);
  const std::array<std::string_view, kStrings.size()> parts{
      item,  without_extension(item), name_of_file(item), folder_of(item), without_extension(name_of_file(item)),
      digits};
  Words command;
  std::string& filled = command.joined;
  const auto append = [&](std::string_view bytes) { filled += bytes.substr(0, limit + 1 - filled.size()); };
  const std::string_view all = text_;
  std::size_t copied = 0;
  // An empty item fills nothing, so the places are counted too.
  const auto last = places_.begin() + static_cast<std::ptrdiff_t>(std::min(places_.size(), limit));
  for (auto place = places_.begin(); place != last && filled.size() <= limit; ++place) {
    append(all.substr(copied, place->offset - copied));
    append(parts.at(static_cast<std::size_t>(place->part)));
    copied = place->offset;
  }
  append(all.substr(copied));
  if (filled.size() > limit) filled += '\0';
  return command;
}

bool ItemCommand::has_fixed_program() const { return places_.front().offset > text_.find('\0'); }

}  // namespace bulkhead
