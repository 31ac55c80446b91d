// JSON of bounded depth and size. RapidJSON does the parsing, and stays inside json.cpp.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/base/result.hpp"

namespace bulkhead::protocol {

// A value inside a Document, which keeps them in the order of the text: a container is followed by all that it holds.
struct Json {
  struct Array {};
  struct Object {};
  using Value = std::variant<std::monostate, bool, std::int64_t, double, std::string_view, Array, Object>;

  struct Cursor {
    const Json* place;

    const Json& operator*() const { return *place; }
    void operator++() { place += place->extent; }
    bool operator==(const Cursor&) const = default;
  };

  std::string_view name;  // If it is a member of an object.
  Value value;
  std::size_t extent = 1;  // Itself, and all inside it.

  template <class T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&value);
  }

  // Its elements or members.
  [[nodiscard]] Cursor begin() const { return {this + 1}; }
  [[nodiscard]] Cursor end() const { return {this + extent}; }

  // The member whose name is the two parts together; nullptr if it is absent or null.
  [[nodiscard]] const Json* find(std::string_view stem, std::string_view suffix = {}) const;
};

class Document {
 public:
  static constexpr std::size_t kDeepest = 32;
  static constexpr std::size_t kMostValues = 1'000'000;  // The kernel takes fewer than 700,000 arguments.

  static Result<Document> parse(std::string_view source);

  [[nodiscard]] const Json& root() const { return values_.front(); }

 private:
  std::unique_ptr<char[]> text_;  // NOLINT(*-c-arrays): unlike those of a string, its bytes stay put in a move.
  std::vector<Json> values_;
};

// Appends a JSON string. Bytes that are not UTF-8 become U+FFFD.
void write_string(std::string& out, std::string_view string);
void write_escaped(std::string& out, std::string_view string);  // Without the quotes.

constexpr std::size_t kLongestEscape = 6;

// At least the size that `write_string` gives to UTF-8.
std::size_t escaped_size(std::string_view string);

}  // namespace bulkhead::protocol
