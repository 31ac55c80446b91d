#include "common/base/options.hpp"

#include <getopt.h>

#include <algorithm>

#include "common/base/text.hpp"

namespace bulkhead {
namespace {

constexpr int kFirstLongOnly = 256;

int code_of(const Option& option, std::span<const Option> options) {
  return option.letter != 0 ? option.letter : kFirstLongOnly + static_cast<int>(&option - options.data());
}

Failure unknown_option(std::string_view word, std::span<const Option> options) {
  std::vector<std::string> spelled;
  for (const Option& option : options) spelled.push_back(text("--{}", option.name));
  const std::vector<std::string_view> known(spelled.begin(), spelled.end());
  return fail("unknown option {}{}", in_quotes(word), suggestion(word.substr(0, word.find('=')), known));
}

}  // namespace

Result<Arguments> Arguments::parse(std::span<char*> words, std::span<const Option> options, OptionPlace place) {
  std::string letters = place == OptionPlace::before_operands ? "+:" : ":";
  std::vector<::option> table;
  for (const Option& option : options) {
    const bool valued = option.value != nullptr;
    table.push_back({option.name, valued ? required_argument : no_argument, nullptr, code_of(option, options)});
    if (option.letter != 0) letters.append(1, option.letter).append(valued ? ":" : "");
  }
  table.push_back({});

  Arguments arguments;
  ::optind = 0;
  while (true) {
    const int code =
        ::getopt_long(static_cast<int>(words.size()), words.data(), letters.c_str(), table.data(), nullptr);
    if (code == -1) break;
    const int meant = code == ':' || code == '?' ? ::optopt : code;
    const auto found =
        std::ranges::find(options, meant, [&](const Option& option) { return code_of(option, options); });
    if (found == options.end()) {
      return unknown_option(meant == 0 ? words[::optind - 1] : text("-{}", static_cast<char>(meant)), options);
    }
    if (code == ':') return fail("--{} needs a value: {}", found->name, found->value);
    if (code == '?') return fail("--{} takes no value", found->name);
    arguments.given_.emplace_back(found->name, ::optarg != nullptr ? ::optarg : "");
  }
  arguments.operands_ = words.subspan(::optind);
  return arguments;
}

std::optional<std::string> Arguments::last(std::string_view name) const {
  std::vector<std::string> values = all(name);
  if (values.empty()) return std::nullopt;
  return std::move(values.back());
}

std::vector<std::string> Arguments::all(std::string_view name) const {
  std::vector<std::string> values;
  for (const auto& [given, value] : given_) {
    if (given == name) values.emplace_back(value);
  }
  return values;
}

std::string describe_options(std::span<const Option> options) {
  std::string help;
  for (const Option& option : options) {
    const std::string letter = option.letter != 0 ? text("-{},", option.letter) : "";
    const std::string usage = text("--{} {}", option.name, option.value != nullptr ? option.value : "");
    help += text("  {:3} {:20} {}\n", letter, usage, option.help);
  }
  return help;
}

}  // namespace bulkhead
