#include "common/protocol/base64.hpp"

#include <array>

namespace bulkhead::protocol {
namespace {

constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr unsigned kNoDigit = 64;

constexpr auto kDigitValues = [] {
  std::array<unsigned, 256> values{};
  values.fill(kNoDigit);
  for (unsigned value = 0; value < kDigits.size(); ++value) values.at(kDigits[value]) = value;
  return values;
}();

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string encoded;
  encoded.reserve(bytes.size() / 3 * 4 + 4);
  unsigned bits = 0;
  unsigned count = 0;
  for (const char byte : bytes) {
    bits = bits << 8U | static_cast<unsigned char>(byte);
    for (count += 8; count >= 6; count -= 6) encoded += kDigits[bits >> (count - 6) & 63U];
  }
  if (count > 0) encoded += kDigits[bits << (6 - count) & 63U];
  encoded.append((4 - encoded.size() % 4) % 4, '=');
  return encoded;
}

std::optional<std::string> from_base64(std::string_view encoded) {
  for (int padding = 0; padding < 2 && encoded.ends_with('='); ++padding) encoded.remove_suffix(1);
  if (encoded.size() % 4 == 1) return std::nullopt;
  std::string bytes;
  bytes.reserve(encoded.size() / 4 * 3 + 2);
  unsigned bits = 0;
  unsigned count = 0;
  for (const char digit : encoded) {
    const unsigned value = kDigitValues[static_cast<unsigned char>(digit)];
    if (value == kNoDigit) return std::nullopt;
    bits = bits << 6U | value;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count & 0xffU);
  }
  return bytes;
}

}  // namespace bulkhead::protocol
