// The lines that a warm worker reads and writes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.hpp"

namespace bulkhead::protocol {

// The longest output fits even if every byte of it is escaped.
constexpr std::size_t kLongestAnswerLine = std::size_t{25} << 20U;

// A worker that has greeted speaks with payloads: raw bytes may follow a line, and answers name their call.
enum class Dialect { plain, payloads };

// JSON ignores it, and a worker that has read it is ready.
constexpr std::string_view kReadinessProbe = " ";

// What follows the bytes of an input. If its caller broke off, the rest of them were zeros.
constexpr std::string_view kWholeInput = "\n";
constexpr std::string_view kBrokenInput = "!";

struct Answer {
  std::string output;
  int exit_code = 0;
  std::optional<std::uint64_t> call = {};
  std::optional<std::uint64_t> output_size = {};  // That many bytes follow the line.
};

// Both end with a newline.
std::string request_line(std::uint64_t call, std::string_view input);
std::string payload_line(std::uint64_t call, std::uint64_t input_size);

bool is_greeting(std::string_view line);

// An error completes "the worker ...".
Result<Answer> parse_answer(std::string_view line, Dialect dialect);

}  // namespace bulkhead::protocol
