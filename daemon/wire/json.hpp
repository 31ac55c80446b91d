// A JSON value of bounded depth and size. nlohmann-json does the parsing, and stays inside json.cpp.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/result.hpp"

namespace bulkhead::wire {

struct Json {
  struct Member;
  using Array = std::vector<Json>;
  using Object = std::vector<Member>;

  static constexpr std::size_t kDeepest = 32;
  static constexpr std::size_t kMostValues = 1'000'000;  // The kernel takes fewer than 700,000 arguments.

  std::variant<std::monostate, bool, std::int64_t, double, std::string, Array, Object> value;

  static Result<Json> parse(std::string_view source);

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&value);
  }

  [[nodiscard]] bool is_null() const { return value.index() == 0; }

  // nullptr if this is no object, or the member is absent or null.
  [[nodiscard]] const Json* find(std::string_view name) const;
};

struct Json::Member {
  std::string name;
  Json value;
};

// Appends a JSON string. Bytes that are not UTF-8 become U+FFFD.
void write_string(std::string& out, std::string_view string);

}  // namespace bulkhead::wire
