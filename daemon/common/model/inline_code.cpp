#include "common/model/inline_code.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "common/base/text.hpp"

namespace bulkhead {
namespace {

using WordList = std::span<const std::string_view>;
using Found = std::vector<InlineCode>;

constexpr std::string_view kShells = "sh ash bash rbash dash ksh mksh posh yash zsh csh tcsh fish";
constexpr std::size_t kMostOptions = 64;

// What an interpreter makes of a word that is no option.
enum class Operands {
  file,        // The first is a script's file, and the options end there.
  data,        // Options may follow.
  first_code,  // The first is code, unless an option has given the code or its file.
  later_code,  // All but the first are code.
};

// Spaces part the words of each list. An option is a letter or a whole word.
struct Interpreter {
  std::string_view names;  // Without a version at the end.
  std::string_view code_options;
  std::string_view value_options;
  Operands operands;
  std::string_view safe_form;
  std::string_view file_options = {};  // Their value names the script.
  std::string_view further_metacharacters = {};
};

constexpr auto kInterpreters = std::to_array<Interpreter>({
    {"python pypy", "c", "W X --check-hash-based-pycs", Operands::file,
     "python3 -c 'import sys; ... sys.argv[1] ...' {}", "m"},
    {"perl", "e E", "I M m", Operands::file, "perl -e '... $ARGV[0] ...' {}", "", "@"},
    {"ruby jruby", "e", "r I C E --encoding --enable --disable", Operands::file, "ruby -e '... ARGV[0] ...' {}", "",
     "@"},
    {"node nodejs bun", "e p -pe --eval --print", "r C --require --import --loader --input-type --conditions",
     Operands::file, "node -e '... process.argv[1] ...' {}"},
    {"deno", "eval", "", Operands::file, "deno eval '... Deno.args[0] ...' {}"},
    {"php", "r B R E --run --process-begin --process-code --process-end", "c d z --define", Operands::file,
     "php -r '... $argv[1] ...' {}", "f"},
    {"lua luajit", "e", "l", Operands::file, R"(env ITEM={} lua -e '... os.getenv("ITEM") ...')"},
    {"Rscript R", "e", "", Operands::file, "Rscript -e '... commandArgs(TRUE)[1] ...' {}"},
    {"julia", "e E --eval --print", "t p L J --threads", Operands::file, "julia -e '... ARGS[1] ...' {}"},
    {"groovy scala elixir", "e --eval", "-cp -classpath", Operands::file, ""},
    {"guile expect", "c", "l L", Operands::file, ""},
    {"env", "S --split-string", "u C --unset --chdir", Operands::file, ""},
    {"gnuplot", "e", "", Operands::data, "gnuplot -c SCRIPT {}"},
    {"octave octave-cli", "--eval", "p", Operands::file, ""},
    {"pwsh", "-c -Command -command", "", Operands::file, "pwsh -File SCRIPT {}"},
    {"awk gawk mawk nawk", "e --source", "F v W i l --field-separator --assign", Operands::first_code,
     R"(env ITEM={} awk '... ENVIRON["ITEM"] ...')", "f E --file"},
    {"sed gsed", "e --expression", "l", Operands::first_code, "env ITEM={} perl -pe '... $ENV{ITEM} ...'", "f --file",
     "/"},
    {"jq", "", "L --indent", Operands::first_code, "jq --arg item {} '... $item ...'", "f --from-file"},
    {"psql", "c --command", "d h p U v f o F", Operands::data, "psql -v item={} -f SCRIPT"},
    {"mysql mariadb", "e --execute", "D h P u S", Operands::data, ""},
    {"sqlite duckdb", "-cmd", "-init -separator -newline -nullvalue", Operands::later_code, ""},
    {"ssh", "", "B b c D E e F I i J L l m O o p Q R S W w", Operands::later_code,
     R"(bash -c 'ssh HOST ... "${1@Q}"' bash {})"},
});

bool is_among(std::string_view word, std::string_view list) {
  for (std::size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find(' ', start), list.size());
    if (list.substr(start, end - start) == word) return true;
  }
  return false;
}

std::string_view program_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// Such as python for /usr/bin/python3.11.
std::string_view without_version(std::string_view path) {
  const std::string_view name = program_name(path);
  return name.substr(0, name.find_last_not_of("0123456789.") + 1);
}

bool is_a_shell(std::string_view path) { return is_among(without_version(path), kShells); }

// These two get the place after their program, and leave it at the script if there is one.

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

// su, flock and script pass the value of -c to a shell. It may follow one operand: the user, or the file.
bool skip_to_command_option(WordList words, std::size_t& place) {
  int operands = 0;
  for (std::size_t next = place; next < std::min(words.size(), place + kMostOptions) && operands < 2; ++next) {
    const std::string_view word = words[next];
    if (is_among(word, "-c -lc -qc -qec -qfc --command")) {
      place = next + 1;
      return true;
    }
    const std::string_view before = words[next - 1];
    const bool is_value = is_among(before, "-w -E -g -G --shell --timeout") || (before == "-s" && is_a_shell(word));
    if (!word.starts_with('-') && !is_value) ++operands;
  }
  return false;
}

InlineCode shell_script(std::size_t place, std::string_view program) {
  std::string_view safe_form = R"(sh -c '... "$1" ...' sh {})";
  if (program == "bash") safe_form = R"(bash -c '... "$1" ...' bash {})";
  if (program == "zsh") safe_form = R"(zsh -c '... "$1" ...' zsh {})";
  return {place, 0, text("{} -c", program), safe_form, "", true, true};
}

// An option that takes a value.
struct ValuedOption {
  std::string_view name;
  std::optional<std::size_t> value_start;  // Without it, the value is the next word.
};

std::optional<ValuedOption> valued_option_in(std::string_view word, const Interpreter& interpreter) {
  const auto takes_a_value = [&](std::string_view name) {
    return is_among(name, interpreter.code_options) || is_among(name, interpreter.value_options) ||
           is_among(name, interpreter.file_options);
  };
  const std::string_view name = word.substr(0, word.find('='));
  if (name.size() > 1 && takes_a_value(name)) {
    return ValuedOption{name, name == word ? std::nullopt : std::optional(name.size() + 1)};
  }
  if (!word.starts_with('-') || word.starts_with("--")) return std::nullopt;
  // Letters may be bundled, as in -lne. What follows another character is a value, as in -i.bak.
  for (std::size_t at = 1; at < word.size() && std::isalnum(static_cast<unsigned char>(word[at])) != 0; ++at) {
    if (!takes_a_value(word.substr(at, 1))) continue;
    return ValuedOption{word.substr(at, 1), at + 1 == word.size() ? std::nullopt : std::optional(at + 1)};
  }
  return std::nullopt;
}

// Gets the place of the program, and returns that after the last word of code.
std::size_t add_code_of(const Interpreter& interpreter, WordList words, std::size_t program, Found& found) {
  const std::string_view name = program_name(words[program]);
  std::size_t end = program + 1;
  const auto add = [&](std::size_t place, std::size_t start, std::string_view option) {
    // A slash ends a part of sed's script only where the script uses slashes for that.
    const bool is_harmless = interpreter.further_metacharacters == "/" && words[place].find('/') == std::string::npos;
    const std::string_view gap = option.empty() ? "" : option.size() == 1 ? " -" : " ";
    found.push_back({place, start, text("{}{}{}", name, gap, option), interpreter.safe_form,
                     is_harmless ? "" : interpreter.further_metacharacters, name == "ssh", !option.empty()});
    end = place + 1;
  };
  bool has_script = false;
  bool takes_options = true;
  unsigned operands = 0;
  for (std::size_t place = program + 1; place < std::min(words.size(), program + kMostOptions); ++place) {
    const std::string_view word = words[place];
    if (const auto option = takes_options ? valued_option_in(word, interpreter) : std::nullopt) {
      if (!option->value_start && ++place == words.size()) break;
      const bool is_code = is_among(option->name, interpreter.code_options);
      const bool is_file = is_among(option->name, interpreter.file_options);
      if (is_code) add(place, option->value_start.value_or(0), option->name);
      if (is_file && interpreter.operands == Operands::file) break;
      has_script = has_script || is_code || is_file;
    } else if (takes_options && word.starts_with('-')) {
      takes_options = word != "--";
      if (is_among(word, "--arg --argjson --slurpfile --rawfile")) place += 2;  // These are jq's.
    } else if (interpreter.operands == Operands::file || (is_a_shell(word) && name != "ssh")) {
      break;  // Before a shell, the name was somebody's argument, as in `sudo -u mysql sh -c`.
    } else if (interpreter.operands == Operands::first_code && !std::exchange(has_script, true)) {
      add(place, 0, "");
    } else if (interpreter.operands == Operands::later_code && ++operands > 1) {
      add(place, 0, "");
      found.back().is_whole = !found.back().is_for_a_shell || operands == 2;
      takes_options = false;
    }
  }
  return end;
}

constexpr std::string_view kSigns = "|&;<>";

// A word such as <b>{}</b> or |{}| only frames its text.
bool is_shell_operator(std::string_view word, std::string_view placeholder) {
  if (word.starts_with(placeholder)) {
    const std::string_view rest = word.substr(placeholder.size());
    return rest.starts_with('>') || (!rest.empty() && rest.find_first_not_of(kSigns) == std::string::npos);
  }
  const bool names_a_descriptor =
      word.size() > 1 && word[0] >= '0' && word[0] <= '9' && (word[1] == '<' || word[1] == '>');
  if (names_a_descriptor) word.remove_prefix(1);
  if (word.find_first_of(kSigns) != 0) return false;
  return word.find_first_not_of(kSigns) == std::string::npos || kSigns.find(word.back()) == std::string::npos;
}

// Programs that need a word at some places, where an operator would make no sense.
struct TextTool {
  std::string_view names;
  std::string_view value_options;
  unsigned text_operands = 0;
};

constexpr auto kTextTools = std::to_array<TextTool>({
    {"cut paste csvcut csvgrep xargs", "-d --delimiter"},
    {"sort join", "-t --field-separator"},
    {"awk gawk mawk nawk psql", "-F --field-separator"},
    {"column", "-s -o"},
    {"grep egrep fgrep zgrep rg", "-e --regexp", 1},
    {"tr", "", 1},
});

// Whether the word is a delimiter or a pattern, as in `cut -d ';'` and `grep -c '>'`.
bool is_needed_as_text(WordList words, std::size_t place) {
  unsigned operands = 0;
  for (std::size_t before = place; before > 0 && place - before < kMostOptions;) {
    const std::string_view word = words[--before];
    const auto is_named = [&](const TextTool& tool) { return is_among(program_name(word), tool.names); };
    if (const auto* tool = std::ranges::find_if(kTextTools, is_named); tool != kTextTools.end()) {
      return operands < tool->text_operands || is_among(words[place - 1], tool->value_options);
    }
    if (!word.starts_with('-')) ++operands;
  }
  return false;
}

}  // namespace

Found find_inline_code(WordList words) {
  Found found;
  if (words.empty() || is_among(program_name(words[0]), "echo printf")) return found;
  for (std::size_t place = 0; place < words.size();) {
    const std::size_t program = place++;
    const std::string_view name = without_version(words[program]);
    if (name == "ssh" && program > 0 && is_among(words[program - 1], "-e --rsh")) continue;  // As for rsync.
    bool has_script = false;
    if (is_a_shell(name)) has_script = skip_shell_options(words, place);
    const bool is_a_scripts_file = name == "script" && program > 0 && is_a_shell(words[program - 1]);
    if (is_among(name, "su runuser flock script") && !is_a_scripts_file)
      has_script = skip_to_command_option(words, place);
    if (has_script && place < words.size()) found.push_back(shell_script(place++, program_name(words[program])));
    const auto is_named = [&](const Interpreter& interpreter) { return is_among(name, interpreter.names); };
    const auto* interpreter = std::ranges::find_if(kInterpreters, is_named);
    if (interpreter != kInterpreters.end()) place = add_code_of(*interpreter, words, program, found);
  }
  return found;
}

std::optional<char> find_metacharacter(std::string_view word, std::string_view further, bool allows_spaces) {
  // These two mean something only at the start.
  if (word.starts_with('~') || word.starts_with('#')) return word.front();
  constexpr std::string_view kPlain = "#%+,-./:=@_~";
  for (const char letter : word) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool is_plain = byte >= 0x80 || std::isalnum(byte) != 0 || kPlain.find(letter) != std::string::npos ||
                          (allows_spaces && letter == ' ');
    if (!is_plain || further.find(letter) != std::string::npos) return letter;
  }
  return std::nullopt;
}

std::vector<std::size_t> find_shell_operators(WordList words, std::string_view placeholder) {
  const Found code = find_inline_code(words);
  std::vector<std::size_t> places;
  bool is_in_exec = false;  // Of find, which ends it with a semicolon.
  for (std::size_t place = 0; place < words.size(); ++place) {
    const std::string_view word = words[place];
    if (is_among(word, "-exec -execdir -ok -okdir")) is_in_exec = true;
    if (word == ";" && std::exchange(is_in_exec, false)) continue;
    const bool is_code = std::ranges::binary_search(code, place, {}, &InlineCode::place);
    if (!is_code && is_shell_operator(word, placeholder) && !is_needed_as_text(words, place)) places.push_back(place);
  }
  return places;
}

}  // namespace bulkhead
