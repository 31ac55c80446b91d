#include "common/model/item_command.hpp"

#include <algorithm>
#include <array>

#include "common/base/text.hpp"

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

void replace_first(std::string& string, std::string_view old, std::string_view with) {
  if (const std::size_t at = string.find(old); at != std::string::npos) string.replace(at, old.size(), with);
}

// With double quotes, since the script itself will stand in single ones.
std::string quote_for_script(std::string_view word) {
  if (!find_metacharacter(word, "", false)) return std::string(word);
  std::string quoted = "\"";
  for (const char letter : word) {
    if (std::string_view("\"$`\\").find(letter) != std::string::npos) quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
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
  std::vector<std::string_view> words = command.split();
  // An item that is appended may be code too, as after `ssh host rm`.
  const std::size_t given = words.size();
  if (syntax.max_args > 0) words.emplace_back(syntax.placeholder);
  const std::vector<InlineCode> scripts = find_inline_code(words);
  auto script = scripts.begin();
  for (std::size_t place = 0; place < words.size() && (place < given || parsed.places_.empty()); ++place) {
    const InlineCode* code = script != scripts.end() && script->place == place ? &*script++ : nullptr;
    const bool is_needed = place == 0 || (code != nullptr && code->follows_an_option);
    if (syntax.max_args == 0 && words[place] == syntax.placeholder && !is_needed) continue;
    TRY(parsed.add_word(words[place], code));
  }
  return parsed;
}

// `code` is given if the word is a script.
Result<> ItemCommand::add_word(std::string_view word, const InlineCode* code) {
  const bool items_are_scripts = code != nullptr && code->is_whole && word.substr(code->start) == syntax_.placeholder;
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
    places_.push_back({text_.size(), *part, code != nullptr && code->follows_an_option});
    word.remove_prefix(spelling_of(*part).size());
    if (part == Part::slot) uses_slot_ = true;
    if (code == nullptr || items_are_scripts || part >= Part::number || syntax_.max_args == 0) continue;
    const bool is_between_quotes = (word.starts_with('"') || word.starts_with('\'')) && text_.ends_with(word.front());
    add_paste({*part, *code, is_between_quotes && !code->is_for_a_shell});
  }
  text_.append(word).push_back('\0');
  return {};
}

void ItemCommand::add_paste(Paste paste) {
  const auto kind_of = [](const Paste& one) {
    return std::tuple(one.part, one.code.further_metacharacters, one.is_quoted);
  };
  if (std::ranges::count(pastes_, kind_of(paste), kind_of) == 0) pastes_.push_back(std::move(paste));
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
  if (syntax_.allows_code) return {};
  for (const Paste& paste : pastes_) {
    for (std::optional rest = item; rest;) {
      const std::string_view pasted = part_of(take_argument(rest), paste.part);
      const std::optional<char> letter = find_metacharacter(pasted, paste.code.further_metacharacters, paste.is_quoted);
      if (!letter) continue;
      std::string form(paste.code.safe_form);
      if (syntax_.max_args > 1) replace_first(form, R"("$1")", R"("$@")");
      replace_first(form, "{}", printable(spelling_of(paste.part)));
      return fail(
          "the item's {} would be code in the script of {}; pass it as data{}{}, or give -q to paste it as it is",
          in_quotes({&*letter, 1}), printable(paste.code.reader), form.empty() ? "" : ": ", form);
    }
  }
  return {};
}

std::string ItemCommand::as_shell_command(const std::vector<std::size_t>& operators) const {
  constexpr std::size_t kLongestShown = 1000;
  std::string script;
  std::vector<Part> arguments;
  auto place = places_.begin();
  for (std::size_t start = 0, word = 0; start < text_.size() && script.size() <= kLongestShown; ++word) {
    const std::size_t end = text_.find('\0', start);
    const auto add_text_up_to = [&](std::size_t offset) {
      const std::string piece = text_.substr(start, offset - start);
      const bool stays_bare = piece.empty() || std::ranges::binary_search(operators, word);
      script += stays_bare ? piece : quote_for_script(piece);
      start = offset;
    };
    if (word > 0) script += ' ';
    if (start == end && (place == places_.end() || place->offset != end)) script += R"("")";
    for (; place != places_.end() && place->offset <= end; ++place) {
      add_text_up_to(place->offset);
      if (std::ranges::count(arguments, place->part) == 0) arguments.push_back(place->part);
      const auto number = std::ranges::find(arguments, place->part) - arguments.begin() + 1;
      script += syntax_.max_args > 1 ? R"("$@")" : text(R"("${}")", number);
    }
    add_text_up_to(end);
    ++start;
  }
  std::string command = text("sh -c {} sh", shell_words({script}, kLongestShown));
  for (const Part part : arguments) command += text(" {}", printable(spelling_of(part)));
  return command;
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
