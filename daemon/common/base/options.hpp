// Command lines: one table gives getopt_long its options and --help its text.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"

namespace bulkhead {

struct Option {
  const char* name;
  char letter;        // 0 if there is no short form.
  const char* value;  // The value's name in the help text; nullptr for a flag.
  const char* help;
};

// Whether options may follow an operand. They may not where the operands are a command with options of its own.
enum class OptionPlace { anywhere, before_operands };

class Arguments {
 public:
  // `words[0]` is the program or the subcommand.
  static Result<Arguments> parse(std::span<char*> words, std::span<const Option> options, OptionPlace place);

  [[nodiscard]] bool has(std::string_view name) const { return last(name).has_value(); }
  [[nodiscard]] std::optional<std::string> last(std::string_view name) const;
  [[nodiscard]] std::vector<std::string> all(std::string_view name) const;
  [[nodiscard]] std::span<char*> operands() const { return operands_; }

 private:
  std::vector<std::pair<std::string_view, std::string_view>> given_;
  std::span<char*> operands_;
};

std::string describe_options(std::span<const Option> options);

}  // namespace bulkhead
