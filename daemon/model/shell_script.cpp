#include "model/shell_script.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

namespace bulkhead {
namespace {

using WordList = std::span<const std::string_view>;

constexpr auto kShells = std::to_array<std::string_view>(
    {"sh", "ash", "bash", "rbash", "dash", "ksh", "ksh93", "mksh", "posh", "yash", "zsh", "csh", "tcsh", "fish"});

std::string_view program_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_a_shell(std::string_view path) { return std::ranges::count(kShells, program_name(path)) > 0; }

// Each of these gets the place after its program, and leaves it at the script if there is one.

// The script is the first operand, wherever among the options -c stands.
bool skip_shell_options(WordList words, std::size_t& place) {
  bool has_script = false;
  while (place < words.size() && (words[place].starts_with('-') || words[place].starts_with('+'))) {
    const std::string_view option = words[place++];
    if (option == "--" || option == "-") break;
    if (option == "--rcfile" || option == "--init-file") ++place;
    if (option == "--command") has_script = true;
    if (option.starts_with("--")) continue;
    if (option.find('c') != std::string::npos) has_script = true;
    place += std::ranges::count(option, 'o') + std::ranges::count(option, 'O');
  }
  return has_script;
}

// su and flock pass the value of -c to a shell. It may follow one operand: the user, or the file.
bool skip_to_command_option(WordList words, std::size_t& place) {
  constexpr auto kWithValue = std::to_array<std::string_view>({"-w", "-E", "-g", "-G", "--shell", "--timeout"});
  constexpr std::size_t kMostOptions = 32;
  int operands = 0;
  for (std::size_t next = place; next < std::min(words.size(), place + kMostOptions) && operands < 2; ++next) {
    const std::string_view word = words[next];
    if (word == "-c" || word == "-lc" || word == "--command") {
      place = next + 1;
      return true;
    }
    const std::string_view before = words[next - 1];
    const bool is_value = std::ranges::count(kWithValue, before) > 0 || (before == "-s" && is_a_shell(word));
    if (!word.starts_with('-') && !is_value) ++operands;
  }
  return false;
}

}  // namespace

std::vector<ShellScript> find_shell_scripts(WordList words) {
  std::vector<ShellScript> scripts;
  if (words.empty() || program_name(words[0]) == "echo" || program_name(words[0]) == "printf") return scripts;
  for (std::size_t place = 0; place < words.size();) {
    const std::size_t shell = place++;
    const std::string_view name = program_name(words[shell]);
    bool has_script = false;
    if (is_a_shell(name)) has_script = skip_shell_options(words, place);
    if (name == "su" || name == "runuser" || name == "flock") has_script = skip_to_command_option(words, place);
    if (has_script && place < words.size()) scripts.push_back({shell, place++});
  }
  return scripts;
}

std::optional<char> find_metacharacter(std::string_view word) {
  // These two mean something only at the start.
  if (word.starts_with('~') || word.starts_with('#')) return word.front();
  constexpr std::string_view kPlain = "#%+,-./:=@_~";
  for (const char letter : word) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < 0x80 && std::isalnum(byte) == 0 && kPlain.find(letter) == std::string::npos) return letter;
  }
  return std::nullopt;
}

}  // namespace bulkhead
