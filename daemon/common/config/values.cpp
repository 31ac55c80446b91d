#include "common/config/values.hpp"

#include <algorithm>

#include "common/base/units.hpp"

namespace bulkhead::config {
namespace {

using Kind = Node::Kind;

// The list that someone who wrote a command as one string most likely meant.
std::string as_list(std::string_view command) {
  const auto in_yaml = [](std::string_view word) {
    std::string quoted;
    for (const char letter : word) quoted.append(letter == '\'' ? 2 : 1, letter);
    return word.find_first_of(" ,[]{}#:'\"!@%&*?|>") == std::string::npos ? quoted : text("'{}'", quoted);
  };
  std::vector<std::string> words;
  if (command.find_first_of("|&;<>()$`\\\"'*?~\n") != std::string::npos) {
    words = {"sh", "-c", in_yaml(command)};
  } else {
    for (const std::string_view word : split(command, ' ')) words.push_back(in_yaml(word));
  }
  return text("[{}]", printable(shorten(join(words, ", "), 200)));
}

}  // namespace

Value Value::child(const Node::Child& child) const {
  return {is(Kind::list) ? Spot{file, child.line, key} : below(child.key, child.line), child.node.get()};
}

std::optional<Value> Value::find(std::string_view name) const {
  const auto found = std::ranges::find(node->children, name, &Node::Child::key);
  if (found == node->children.end()) return std::nullopt;
  return child(*found);
}

std::vector<Value> Value::items() const {
  if (!is(Kind::list)) return {*this};
  std::vector<Value> items;
  for (const Node::Child& item : node->children) items.push_back(child(item));
  return items;
}

bool Value::says(std::string_view words) const {
  return is(Kind::scalar) && std::ranges::count(split(words, ' '), lowercase(trim(node->scalar))) > 0;
}

Failure Value::expected(std::string_view allowed) const {
  if (is(Kind::scalar)) return refuse("{} is not {}", in_quotes(node->scalar), allowed);
  if (is(Kind::null)) return refuse("has no value; it must be {}", allowed);
  return refuse("is a {}; it must be {}", is(Kind::list) ? "list" : "map", allowed);
}

Result<> check_map(const Value& value, std::string_view things, std::size_t most, std::string_view example) {
  if (!value.is(Kind::map)) return value.expected(text("a map of {}, such as {}", things, example));
  const std::size_t count = value.node->children.size();
  if (count > most) return value.refuse("has {} {}; at most {} are allowed", count, things, most);
  return {};
}

Result<std::string> read_text(const Value& value, std::string_view allowed) {
  if (!value.is(Kind::scalar)) return value.expected(allowed);
  if (value.node->scalar.find('\0') != std::string::npos) return value.refuse("cannot hold a NUL character");
  return value.node->scalar;
}

Result<bool> read_flag(const Value& value) {
  if (value.says("true yes on")) return true;
  if (value.says("false no off")) return false;
  return value.expected("true or false");
}

Result<std::uint64_t> read_number(const Value& value, std::uint64_t least, std::uint64_t most) {
  const auto number = parse_integer<std::uint64_t>(trim(value.node->scalar));
  if (number && *number >= least && *number <= most) return *number;
  return value.expected(text("a whole number from {} to {}", least, most));
}

Result<unsigned> read_percentage(const Value& value, unsigned most) {
  // Without the sign, `2` might mean two CPUs as well as 2%, and `0.5` a half.
  const std::string_view written = trim(value.node->scalar);
  if (written.ends_with('%')) {
    const auto number = parse_integer<unsigned>(trim(written.substr(0, written.size() - 1)));
    if (number && *number >= 1 && *number <= most) return *number;
  }
  return value.expected(text("a whole percentage from 1% to {}%, with the % sign", most));
}

Result<Duration> read_duration(const Value& value) {
  return value.locate(parse_duration(TRY(read_text(value, "a duration such as 30s"))));
}

Result<Duration> read_period(const Value& value) {
  const Duration period = TRY(read_duration(value));
  if (period == 0s) return value.expected("a duration above zero, such as 30s");
  return period;
}

Result<std::uint64_t> read_size(const Value& value, std::uint64_t least) {
  const std::uint64_t size = TRY(value.locate(parse_size(TRY(read_text(value, "a size such as 512M")))));
  if (size >= least) return size;
  return value.refuse("{} is less than {}, the least allowed; a number without a unit such as M or G is bytes",
                      in_quotes(value.node->scalar), format_size(least));
}

Result<std::string> read_path(const Value& value) {
  constexpr std::string_view kAllowed = "an absolute path, which starts with /";
  if (!value.node->scalar.starts_with('/')) return value.expected(kAllowed);
  return read_text(value, kAllowed);
}

Result<Words> read_command(const Value& value) {
  if (const std::string_view line = trim(value.node->scalar); !line.empty()) {
    return value.refuse("a command is a list of words, not one string; write {}", as_list(line));
  }
  if (!value.is(Kind::list)) return value.expected("a list of words, such as [/usr/bin/program, argument]");
  Words command;
  for (const Value& word : value.items()) {
    command.add(TRY(read_text(word, "a word; look for a stray comma, and put null, ~, {} or 'a: b' in quotes")));
  }
  if (command.empty() || command.joined.front() == '\0') return value.refuse("names no program to run");
  return command;
}

Result<CpuSet> read_cpus(const Value& value) {
  std::vector<std::string> ranges;
  for (const Value& item : value.items()) ranges.push_back(TRY(read_text(item, "a list of CPUs such as 2 or 0-3,8")));
  CpuSet cpus = TRY(value.locate(CpuSet::parse(join(ranges, ","))));
  if (cpus.empty()) return value.refuse("names no CPU; give some, such as 2 or 0-3,8, or leave the key out to share");
  return cpus;
}

Result<std::size_t> read_choice(const Value& value, std::span<const std::string_view> choices) {
  const auto found = std::ranges::find_if(choices, [&](std::string_view choice) { return value.says(choice); });
  if (found != choices.end()) return static_cast<std::size_t>(found - choices.begin());
  return value.expected(text("one of {}{}", join(choices, ", "), suggestion(value.node->scalar, choices)));
}

}  // namespace bulkhead::config
