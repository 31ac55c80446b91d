// Tells where a command line holds code for a shell or another interpreter, and which text would be code there.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bulkhead {

// A word of a command that is code, such as the script of `sh -c` or `python3 -c`.
struct InlineCode {
  std::size_t place = 0;
  std::size_t start = 0;  // In that word, which may begin with its option.
  std::string reader;     // The program and its option, for people.
  // A command that takes the item as data, with {} for the item. Empty if there is none.
  std::string_view safe_form = {};
  std::string_view further_metacharacters = {};
  bool is_for_a_shell = false;
  bool follows_an_option =
      false;             // Otherwise it is an operand, and the program's name may just be somebody's argument.
  bool is_whole = true;  // ssh joins several words into one script.
};

// In the order of the words. An interpreter is found behind any program, since there is no end to those that run
// another.
std::vector<InlineCode> find_inline_code(std::span<const std::string_view> words);

// The first character that a shell would not take as part of one plain word, or that is among the `further` ones.
std::optional<char> find_metacharacter(std::string_view word, std::string_view further, bool allows_spaces);

// The places of the words outside code that a shell would take for operators or redirections, such as && and >out.
// One may follow the `placeholder` in the same word.
std::vector<std::size_t> find_shell_operators(std::span<const std::string_view> words, std::string_view placeholder);

}  // namespace bulkhead
