// The lines that a warm worker reads and writes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/base/result.hpp"

namespace bulkhead::protocol {

// The longest output fits even if every byte of it is escaped.
constexpr std::size_t kLongestAnswerLine = std::size_t{25} << 20U;

// A worker that has greeted speaks with payloads: raw bytes may follow a line, and answers name their call.
enum class Dialect { plain, payloads };

// JSON ignores it. A worker that has read it is ready, or has written all of its last answer.
constexpr std::string_view kReadinessProbe = " ";

// What follows the bytes of an input. If its caller broke off, the rest of them were zeros.
constexpr std::string_view kWholeInput = "\n";
constexpr std::string_view kBrokenInput = "!";

struct Answer {
  std::string output;
  int exit_code = 0;
  std::optional<std::uint64_t> call = {};         // A plain worker's `id` may be a number of its own.
  std::optional<std::uint64_t> output_size = {};  // That many bytes follow the line.
};

// Both end with a newline. With an `end_mark`, the worker writes that and a newline behind the raw bytes of its output.
std::string request_line(std::uint64_t call, std::string_view input, std::string_view end_mark = {});
std::string payload_line(std::uint64_t call, std::uint64_t input_size, std::string_view end_mark);

bool is_greeting(std::string_view line);
bool asks_for_end_mark(std::string_view greeting);

// An error completes "the worker ...".
Result<Answer> parse_answer(std::string_view line, Dialect dialect);

}  // namespace bulkhead::protocol
