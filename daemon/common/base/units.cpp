#include "common/base/units.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <ctime>
#include <span>

#include "common/base/text.hpp"

namespace bulkhead {
namespace {

struct Unit {
  std::string_view spellings;
  double factor;
};

constexpr double kSecond = 1e6;
constexpr double kDay = 86400 * kSecond;

// The first of each table is the unit of a bare number.
constexpr auto kTimeUnits = std::to_array<Unit>({
    {"s sec second seconds", kSecond},
    {"us usec \u00b5s \u03bcs", 1},
    {"ms msec", 1e3},
    {"m min minute minutes", 60 * kSecond},
    {"h hr hour hours", 3600 * kSecond},
    {"d day days", kDay},
    {"w week weeks", 7 * kDay},
    {"M month months", 30.4375 * kDay},
    {"y year years", 365.25 * kDay},
});

constexpr auto kSizeUnits = std::to_array<Unit>({
    {"b", 1},
    {"k kb ki kib", 0x1p10},
    {"m mb mi mib", 0x1p20},
    {"g gb gi gib", 0x1p30},
    {"t tb ti tib", 0x1p40},
    {"p pb pi pib", 0x1p50},
});

std::optional<double> factor_of(std::string_view spelling, std::span<const Unit> units) {
  if (spelling.empty()) return units.front().factor;
  for (const Unit& unit : units) {
    const auto spellings = split(unit.spellings, ' ');
    if (std::ranges::find(spellings, spelling) != spellings.end()) return unit.factor;
  }
  return std::nullopt;
}

// Adds up terms such as "1h" and "30 min".
std::optional<double> sum_terms(std::string_view rest, std::span<const Unit> units) {
  std::optional<double> sum;
  for (rest = trim(rest); !rest.empty(); rest = trim(rest)) {
    if (rest.front() != '.' && std::isdigit(static_cast<unsigned char>(rest.front())) == 0) return std::nullopt;
    double amount = 0;
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), amount, std::chars_format::fixed);
    if (error != std::errc()) return std::nullopt;
    rest = trim({end, rest.end()});
    const std::string_view spelling = rest.substr(0, rest.find_first_of("0123456789. \t"));
    rest.remove_prefix(spelling.size());
    const auto factor = factor_of(spelling, units);
    // "1 500" and "1.500.000" are one number with separators, not a sum.
    if (!factor || (spelling.empty() && !rest.empty())) return std::nullopt;
    sum = sum.value_or(0) + amount * *factor;
  }
  return sum;
}

}  // namespace

std::optional<std::uint64_t> keyed_number(std::string_view table, std::string_view key) {
  for (const std::string_view line : split(table, '\n')) {
    const std::size_t space = line.find(' ');
    if (line.substr(0, space) == key) return parse_integer<std::uint64_t>(line.substr(space + 1));
  }
  return std::nullopt;
}

Result<Duration> parse_duration(std::string_view written) {
  const auto sum = sum_terms(written, kTimeUnits);
  if (!sum) return fail("{} is not a duration such as 500ms, 30s or 1h 30min", in_quotes(written));
  if (*sum > static_cast<double>(kLongestDuration.count()))
    return fail("{} is more than 100 years", in_quotes(written));
  return Duration(std::llround(*sum));
}

Result<std::uint64_t> parse_size(std::string_view written) {
  const auto sum = sum_terms(lowercase(written), kSizeUnits);
  if (!sum) return fail("{} is not a size such as 4096, 512M or 1.5G", in_quotes(written));
  if (*sum > 0x1p60) return fail("{} is more than 1024P", in_quotes(written));
  return static_cast<std::uint64_t>(*sum);
}

std::string format_duration(Duration duration) {
  if (duration <= 0s) return "0s";
  if (duration < 999500us) return text("{:.3g}ms", in_seconds(duration) * 1e3);
  if (duration < 59950ms) return text("{:.3g}s", in_seconds(duration));
  const auto pair = [](auto large, const char* large_unit, auto small, const char* small_unit) {
    return small == 0 ? text("{}{}", large, large_unit) : text("{}{} {}{}", large, large_unit, small, small_unit);
  };
  const auto seconds = std::chrono::round<std::chrono::seconds>(duration).count();
  if (seconds < 3600) return pair(seconds / 60, "min", seconds % 60, "s");
  if (seconds < 86400) return pair(seconds / 3600, "h", seconds / 60 % 60, "min");
  return pair(seconds / 86400, "d", seconds / 3600 % 24, "h");
}

std::string format_size(std::uint64_t bytes) {
  auto amount = static_cast<double>(bytes);
  std::string_view units = "BKMGTPE";
  for (; std::round(amount) >= 1024; amount /= 1024) units.remove_prefix(1);
  return amount >= 100 ? text("{:.0f}{}", amount, units.front()) : text("{:.3g}{}", amount, units.front());
}

std::string format_time(WallTime time) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  std::tm local{};
  ::localtime_r(&seconds, &local);
  std::array<char, 32> buffer{};
  return {buffer.data(), std::strftime(buffer.data(), buffer.size(), "%F %T", &local)};
}

}  // namespace bulkhead
