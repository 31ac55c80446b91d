#include "common/config/keys.hpp"

namespace bulkhead::config {
namespace {

// YAML reads `queue:5` and `queue=5` as one word.
std::string_view spacing_hint(std::string_view word) {
  return word.find_first_of(":=") == std::string::npos ? "" : "; a key is followed by a colon and a space";
}

}  // namespace

Failure not_a_map(const Value& value, std::span<const std::string_view> known) {
  return value.expected(text("a map of keys ({}){}", join(known, ", "), spacing_hint(value.node->scalar)));
}

Failure unknown_key(const Value& value, std::string_view name, std::span<const std::string_view> known) {
  const std::string hint = spacing_hint(name).empty() ? suggestion(name, known) : std::string(spacing_hint(name));
  return value.refuse("unknown key{} (allowed here: {})", hint, join(known, ", "));
}

}  // namespace bulkhead::config
