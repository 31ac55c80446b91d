// Tells where a command line hands code to a shell, and which text would be code there.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace bulkhead {

// Places among the words of a command.
struct ShellScript {
  std::size_t shell = 0;
  std::size_t script = 0;
};

// In the order of the words. A shell is found behind any program, since there is no end to those that run another.
std::vector<ShellScript> find_shell_scripts(std::span<const std::string_view> words);

// The first character that a shell would not take as part of one plain word.
std::optional<char> find_metacharacter(std::string_view word);

}  // namespace bulkhead
