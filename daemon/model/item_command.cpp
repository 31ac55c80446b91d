#include "model/item_command.hpp"

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "model/shell_script.hpp"

namespace bulkhead {
namespace {

using Part = ItemCommand::Part;

// By Part.
constexpr auto kStrings = std::to_array<std::string_view>({"{}", "{.}", "{/}", "{//}", "{/.}", "{#}", "{%}"});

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

std::string_view part_of(std::string_view argument, Part part) {
  switch (part) {
    case Part::without_extension: return without_extension(argument);
    case Part::name: return name_of_file(argument);
    case Part::folder: return folder_of(argument);
    case Part::name_without_extension: return stem_of(argument);
    default: return argument;
  }
}

// Takes the first argument off an item, which has none left after its last.
std::string_view take_argument(std::optional<std::string_view>& item) {
  const std::string_view all = *item;
  const std::size_t end = all.find('\0');
  item = end == std::string::npos ? std::nullopt : std::optional(all.substr(end + 1));
  return all.substr(0, end);
}

// Such as {2} and {1/.}. A bare number is also a count in a regular expression, and is taken for one without -n.
bool is_positional_string(std::string_view string, unsigned max_args) {
  const std::size_t end = string.find_first_not_of("0123456789", 1);
  if (end == 1 || end == std::string::npos) return false;
  const std::string without_number = text("{{{}", string.substr(end));
  if (max_args <= 1 && (string.substr(1, end - 1) != "1" || without_number == "{}")) return false;
  return std::ranges::count(std::span(kStrings).first(static_cast<std::size_t>(Part::number)), without_number) > 0;
}

}  // namespace

std::string_view stem_of(std::string_view argument) { return without_extension(name_of_file(argument)); }

Result<> ItemSyntax::check_placeholder() const {
  const bool is_text = is_utf8(placeholder) && placeholder.find('\0') == std::string::npos;
  if (is_text && !placeholder.empty() && placeholder.size() <= kLongestPlaceholder) return {};
  return fail("must be 1 to {} bytes of UTF-8, without a NUL", kLongestPlaceholder);
}

Result<ItemCommand> ItemCommand::parse(const Words& command, const ItemSyntax& syntax) {
  ItemCommand parsed;
  parsed.syntax_ = syntax;
  const std::vector<std::string_view> words = command.split();
  const std::vector<ShellScript> scripts = find_shell_scripts(words);
  auto script = scripts.begin();
  for (std::size_t place = 0; place < words.size(); ++place) {
    std::optional<std::string_view> shell;
    if (script != scripts.end() && script->script == place) shell = words[(script++)->shell];
    if (syntax.max_args == 0 && words[place] == syntax.placeholder && place > 0 && !shell) continue;
    TRY(parsed.add_word(words[place], shell));
  }
  if (parsed.places_.empty() && syntax.max_args > 0) TRY(parsed.add_word(syntax.placeholder, std::nullopt));
  return parsed;
}

// `shell` is given if the word is a script.
Result<> ItemCommand::add_word(std::string_view word, std::optional<std::string_view> shell) {
  const bool items_are_commands = word == syntax_.placeholder;
  const std::string starts{'{', syntax_.placeholder.front()};
  for (std::size_t start = word.find_first_of(starts); start != std::string::npos; start = word.find_first_of(starts)) {
    // ${#} and the like are the shell's.
    const bool follows_dollar = word.substr(0, start).ends_with('$');
    text_ += word.substr(0, start);
    word.remove_prefix(start);
    const std::optional<Part> part = part_at(word, follows_dollar);
    if (!part) {
      if (!follows_dollar) TRY(refuse_unknown_string(word));
      text_ += word.front();
      word.remove_prefix(1);
      continue;
    }
    places_.push_back({text_.size(), *part, shell.has_value()});
    word.remove_prefix(spelling_of(*part).size());
    if (part == Part::slot) uses_slot_ = true;
    const bool is_pasted = shell && !items_are_commands && part < Part::number && syntax_.max_args > 0;
    if (is_pasted && std::ranges::count(pastes_, *part, &Paste::part) == 0) {
      pastes_.push_back({*part, std::string(name_of_file(*shell))});
    }
  }
  text_.append(word).push_back('\0');
  return {};
}

std::string_view ItemCommand::spelling_of(Part part) const {
  return part == Part::whole ? syntax_.placeholder : kStrings.at(static_cast<std::size_t>(part));
}

// The longest string wins, and the placeholder among equals.
std::optional<Part> ItemCommand::part_at(std::string_view rest, bool follows_dollar) const {
  std::optional<Part> found;
  for (std::size_t number = 0; number < (follows_dollar ? 1 : kStrings.size()); ++number) {
    const auto part = static_cast<Part>(number);
    const std::string_view spelling = spelling_of(part);
    if (rest.starts_with(spelling) && (!found || spelling.size() > spelling_of(*found).size())) found = part;
  }
  return found;
}

Result<> ItemCommand::refuse_unknown_string(std::string_view rest) const {
  if (!rest.starts_with('{')) return {};
  const std::string_view string = rest.substr(0, rest.substr(0, 12).find('}') + 1);
  const bool is_perl = rest.starts_with("{=") && rest.substr(0, 1000).find("=}") != std::string::npos;
  if (!is_perl && !is_positional_string(string, syntax_.max_args)) return {};
  return fail("has GNU parallel's {}, which bulkhead does not replace; it has {}{}", in_quotes(is_perl ? "{=" : string),
              join(kStrings, " "),
              syntax_.max_args > 1 ? R"(, and a shell can pick arguments: sh -c 'mv "$1" "$2"' sh {})" : "");
}

Result<> ItemCommand::check(std::string_view item) const {
  for (const Paste& paste : pastes_) {
    for (std::optional rest = item; rest;) {
      const std::optional<char> letter = find_metacharacter(part_of(take_argument(rest), paste.part));
      if (!letter) continue;
      const std::string_view shell = paste.shell == "bash" || paste.shell == "zsh" ? paste.shell.c_str() : "sh";
      return fail(R"(the item's {0} would be code in the script of {1} -c; pass it as an argument: )"
                  R"({2} -c '... "${3}" ...' {2} {4})",
                  in_quotes({&*letter, 1}), paste.shell, shell, syntax_.max_args > 1 ? '@' : '1',
                  printable(spelling_of(paste.part)));
    }
  }
  return {};
}

Words ItemCommand::fill(const Values& values, std::size_t limit) const {
  Words command;
  std::string& filled = command.joined;
  const auto append = [&](std::string_view bytes) { filled += bytes.substr(0, limit + 1 - filled.size()); };
  const auto append_item = [&](const Place& place) {
    // A script stays one word, or the shell would take all arguments but the first for $0 and on.
    const char separator = place.is_in_script ? ' ' : '\0';
    for (std::optional rest = values.item; rest && filled.size() <= limit;) {
      append(part_of(take_argument(rest), place.part));
      if (rest) append({&separator, 1});
    }
  };
  const std::string_view all = text_;
  std::size_t copied = 0;
  // An empty item fills nothing, so the places are counted too.
  const auto last = places_.begin() + static_cast<std::ptrdiff_t>(std::min(places_.size(), limit));
  for (auto place = places_.begin(); place != last && filled.size() <= limit; ++place) {
    append(all.substr(copied, place->offset - copied));
    copied = place->offset;
    if (place->part == Part::number) {
      append(std::to_string(values.number));
    } else if (place->part == Part::slot) {
      append(values.slot > 0 ? std::to_string(values.slot) : "{%}");
    } else if (syntax_.max_args > 0) {
      append_item(*place);
    }
  }
  append(all.substr(copied));
  if (filled.size() > limit) filled += '\0';
  return command;
}

bool ItemCommand::has_fixed_program() const { return places_.empty() || places_.front().offset > text_.find('\0'); }

}  // namespace bulkhead
