// Just enough reflection to derive JSON, the Varlink interface text and the packed format from a struct.
// The names are part of those formats: renaming a field or an enumerator changes a protocol or a stored file.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <type_traits>
#include <vector>

namespace bulkhead {

constexpr std::size_t count_names(std::string_view list) {
  std::size_t count = list.empty() ? 0 : 1;
  for (const char letter : list) count += letter == ',' ? 1 : 0;
  return count;
}

template <std::size_t Count>
constexpr std::array<std::string_view, Count> split_names(std::string_view list) {
  std::array<std::string_view, Count> names{};
  for (std::string_view& name : names) {
    list.remove_prefix(list.find_first_not_of(", "));
    const std::string_view entry = list.substr(0, list.find(','));
    list.remove_prefix(entry.size());
    const std::size_t bracket = entry.find('(');  // Of BULKHEAD_AS.
    name = bracket == std::string_view::npos ? entry : entry.substr(bracket + 1, entry.find(')') - bracket - 1);
  }
  return names;
}

template <class T>
concept Record = requires {
  std::remove_const_t<T>::kFieldNames;
};

template <class T>
concept NamedEnum = std::is_enum_v<T> && requires(T value) {
  names_of(value);
};

template <class T>
inline constexpr bool kIsOptional = false;
template <class T>
inline constexpr bool kIsOptional<std::optional<T>> = true;

template <class T>
inline constexpr bool kIsVector = false;
template <class T>
inline constexpr bool kIsVector<std::vector<T>> = true;

// Calls `visit(name, member)` for each field, in order.
template <Record R, class Visit>
void for_each_field(R& record, const Visit& visit) {
  record.with_fields([&](auto&... members) {
    [[maybe_unused]] std::size_t index = 0;
    (visit(R::kFieldNames[index++], members), ...);
  });
}

template <NamedEnum E>
inline constexpr auto kNames = names_of(E{});

template <NamedEnum E>
constexpr std::string_view name_of(E value) {
  return kNames<E>[static_cast<std::size_t>(value)];
}

template <NamedEnum E>
constexpr std::optional<E> from_name(std::string_view name) {
  for (std::size_t index = 0; index < kNames<E>.size(); ++index) {
    if (kNames<E>[index] == name) return static_cast<E>(index);
  }
  return std::nullopt;
}

template <NamedEnum E>
inline constexpr auto kValues = [] {
  std::array<E, kNames<E>.size()> values{};
  for (std::size_t index = 0; index < values.size(); ++index) values[index] = static_cast<E>(index);
  return values;
}();

// One T for each enumerator.
template <NamedEnum E, class T>
struct EnumMap : std::array<T, kNames<E>.size()> {
  T& operator[](E key) { return this->data()[static_cast<std::size_t>(key)]; }
  const T& operator[](E key) const { return this->data()[static_cast<std::size_t>(key)]; }
};

}  // namespace bulkhead

#define BULKHEAD_NAMES(...) ::bulkhead::split_names<::bulkhead::count_names(#__VA_ARGS__)>(#__VA_ARGS__)

// In a list of fields, `BULKHEAD_AS(old) member` is a member that the formats know by another name.
#define BULKHEAD_AS(name)

#define BULKHEAD_FIELDS(...)                                                                                        \
  static constexpr auto kFieldNames = ::bulkhead::split_names<::bulkhead::count_names(#__VA_ARGS__)>(#__VA_ARGS__); \
  void with_fields(const auto& use_) { use_(__VA_ARGS__); }                                                         \
  void with_fields(const auto& use_) const { use_(__VA_ARGS__); }

#define BULKHEAD_ENUM(Name, ...)                   \
  enum class Name : unsigned char { __VA_ARGS__ }; \
  constexpr auto names_of(Name) { return BULKHEAD_NAMES(__VA_ARGS__); }
