// Arguments, paths and output are bytes, not text. These types tell the JSON codec to use a `_base64` twin for them.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/fields.hpp"

namespace bulkhead {

struct Bytes {
  std::string data;

  bool operator==(const Bytes&) const = default;
  BULKHEAD_FIELDS(data)
};

// An argument list or an environment, laid out as the kernel does: each word is followed by a NUL.
struct Words {
  std::string joined;

  Words() = default;
  Words(std::initializer_list<std::string_view> words) {
    for (const std::string_view word : words) add(word);
  }

  void add(std::string_view word) { joined.append(word).push_back('\0'); }
  [[nodiscard]] bool empty() const { return joined.empty(); }
  [[nodiscard]] std::size_t count() const { return std::count(joined.begin(), joined.end(), '\0'); }

  // Each view is followed by its NUL, so its `data()` is a C string.
  [[nodiscard]] std::vector<std::string_view> split() const {
    std::vector<std::string_view> words;
    for (std::size_t start = 0, end = 0; (end = joined.find('\0', start)) != std::string::npos; start = end + 1) {
      words.emplace_back(&joined[start], end - start);
    }
    return words;
  }

  bool operator==(const Words&) const = default;
  BULKHEAD_FIELDS(joined)
};

}  // namespace bulkhead
