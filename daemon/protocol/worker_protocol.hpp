// The lines that a warm worker reads and writes.
#pragma once

#include <string>

#include "base/result.hpp"

namespace bulkhead::protocol {

// The longest output fits even if every byte of it is escaped.
constexpr std::size_t kLongestAnswerLine = std::size_t{25} << 20U;

struct Answer {
  std::string output;
  int exit_code = 0;
};

// It ends with a newline.
std::string request_line(std::string_view input);

// An error completes "the worker ...".
Result<Answer> parse_answer(std::string_view line);

}  // namespace bulkhead::protocol
