// Numbers, durations and sizes as people write them. The spellings are systemd's.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/base/result.hpp"
#include "common/base/time.hpp"

namespace bulkhead {

// Long enough for any purpose, and short enough that sums of them cannot overflow.
constexpr Duration kLongestDuration = std::chrono::days(36525);

// The whole of `digits` in base ten.
template <class T = std::int64_t>
std::optional<T> parse_integer(std::string_view digits) {
  T value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  return value;
}

// From a table of "key value" lines, as the kernel writes them.
std::optional<std::uint64_t> keyed_number(std::string_view table, std::string_view key);

// "500ms", "1h 30min", "1.5"; a bare number is seconds.
Result<Duration> parse_duration(std::string_view written);

// "512M", "1.5 GiB", "512m"; units are powers of 1024, and a bare number is bytes.
Result<std::uint64_t> parse_size(std::string_view written);

// Rounded for reading: "250ms", "1.5s", "2min 5s".
std::string format_duration(Duration duration);
std::string format_size(std::uint64_t bytes);

// In the local time zone: "2025-03-01 14:05:09".
std::string format_time(WallTime time);

}  // namespace bulkhead
