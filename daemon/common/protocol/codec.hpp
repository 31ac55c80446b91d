// Structs to JSON and back.
//
// Durations are seconds, and times are seconds since 1970. A field of Bytes, of Words or of a list of Bytes travels in
// its `_base64` twin where it is not text. Only numbers, strings, enums and structs are required; the rest may be null.
#pragma once

#include <limits>
#include <span>
#include <utility>

#include "common/base/bytes.hpp"
#include "common/base/result.hpp"
#include "common/base/time.hpp"
#include "common/protocol/json.hpp"

namespace bulkhead::protocol {

template <class T>
concept HasTwin = std::is_same_v<T, Bytes> || std::is_same_v<T, Words> || std::is_same_v<T, std::vector<Bytes>>;

template <class T>
inline constexpr bool kIsNullable = kIsOptional<T> || kIsVector<T> || HasTwin<T> || std::is_same_v<T, bool>;

// Replies spell out their nulls, and records are shorter without them. A request also leaves out empty lists and false
// flags, since an older daemon refuses a field that it does not know, whatever its value.
enum class Nulls { written, omitted, omitted_with_blanks };

// A request is refused for a field that is not known, since it may be a typo. A reply may come from a newer daemon.
enum class Unknown { refused, ignored };

struct BadField {
  std::string name;
  std::string problem;
};

using Verdict = std::optional<BadField>;

bool travels_as_text(std::string_view bytes);

// A member of an object if the bytes are `plain`, and else its twin.
void write_bytes(std::string& out, std::string_view name, std::string_view bytes, bool plain);

namespace detail {

void write_key(std::string& out, std::string_view name);
void write_integer(std::string& out, std::int64_t value);
void write_seconds(std::string& out, Duration value);
void write_twinned(std::string& out, std::string_view name, const Bytes& value);
void write_twinned(std::string& out, std::string_view name, const Words& value);
void write_twinned(std::string& out, std::string_view name, const std::vector<Bytes>& value);

Verdict expected(const char* what);
Verdict within(std::string_view name, Verdict inner);
Verdict check_names(const Json& object, std::span<const std::string_view> known, std::uint64_t twinned);
Verdict read_integer(const Json& json, std::int64_t least, std::int64_t most, std::int64_t& value);
Verdict read_seconds(const Json& json, Duration& value);
Verdict read_name(const Json& json, std::span<const std::string_view> names, std::size_t& index);
Verdict read_twinned(const Json& object, std::string_view name, Bytes& value);
Verdict read_twinned(const Json& object, std::string_view name, Words& value);
Verdict read_twinned(const Json& object, std::string_view name, std::vector<Bytes>& value);

}  // namespace detail

template <class T>
void write_json(std::string& out, const T& value, Nulls nulls);

template <class T>
void write_member(std::string& out, std::string_view name, const T& member, Nulls nulls) {
  if constexpr (HasTwin<T>) {
    if (nulls == Nulls::written || member != T()) detail::write_twinned(out, name, member);
  } else {
    if constexpr (kIsOptional<T>) {
      if (nulls != Nulls::written && !member) return;
    } else if constexpr (kIsVector<T>) {
      if (nulls == Nulls::omitted_with_blanks && member.empty()) return;
    } else if constexpr (std::is_same_v<T, bool>) {
      if (nulls == Nulls::omitted_with_blanks && !member) return;
    }
    detail::write_key(out, name);
    write_json(out, member, nulls);
  }
}

template <class T>
void write_json(std::string& out, const T& value, Nulls nulls) {
  if constexpr (Record<T>) {
    out += '{';
    for_each_field(value, [&](std::string_view name, const auto& member) { write_member(out, name, member, nulls); });
    out += '}';
  } else if constexpr (kIsOptional<T>) {
    if (value) return write_json(out, *value, nulls);
    out += "null";
  } else if constexpr (kIsVector<T>) {
    out += '[';
    for (const auto& element : value) {
      if (out.back() != '[') out += ',';
      write_json(out, element, nulls);
    }
    out += ']';
  } else if constexpr (std::is_same_v<T, std::string>) {
    write_string(out, value);
  } else if constexpr (NamedEnum<T>) {
    write_string(out, name_of(value));
  } else if constexpr (std::is_same_v<T, bool>) {
    out += value ? "true" : "false";
  } else if constexpr (std::is_same_v<T, Duration>) {
    detail::write_seconds(out, value);
  } else if constexpr (std::is_same_v<T, WallTime>) {
    detail::write_seconds(out, value.time_since_epoch());
  } else if constexpr (std::is_same_v<T, double>) {
    out += text("{:.4f}", value);
  } else {
    detail::write_integer(out, static_cast<std::int64_t>(value));
  }
}

template <class T>
std::string to_json(const T& value, Nulls nulls = Nulls::written) {
  std::string out;
  write_json(out, value, nulls);
  return out;
}

template <class T>
Verdict read_json(const Json& json, T& value, Unknown unknown);

template <class T>
Verdict read_member(const Json& object, std::string_view name, T& member, Unknown unknown) {
  if constexpr (HasTwin<T>) {
    return detail::read_twinned(object, name, member);
  } else {
    if (const Json* found = object.find(name)) return detail::within(name, read_json(*found, member, unknown));
    if (kIsNullable<T>) return std::nullopt;
    return BadField{std::string(name), "is missing"};
  }
}

template <Record T>
Verdict read_record(const Json& json, T& record, Unknown unknown) {
  if (json.as<Json::Object>() == nullptr) return detail::expected("an object");
  Verdict verdict;
  std::uint64_t twinned = 0;
  unsigned index = 0;
  for_each_field(record, [&]<class Member>(std::string_view name, Member& member) {
    twinned |= std::uint64_t{HasTwin<Member>} << index++;
    if (verdict) return;
    if (Verdict bad = read_member(json, name, member, unknown)) verdict = std::move(bad);
  });
  if (unknown == Unknown::ignored) return verdict;
  Verdict misnamed = detail::check_names(json, T::kFieldNames, twinned);
  return misnamed ? misnamed : verdict;
}

template <class T>
Verdict read_json(const Json& json, T& value, Unknown unknown) {
  Verdict verdict;
  if constexpr (Record<T>) {
    verdict = read_record(json, value, unknown);
  } else if constexpr (kIsOptional<T>) {
    verdict = read_json(json, value.emplace(), unknown);
  } else if constexpr (kIsVector<T>) {
    if (json.as<Json::Array>() == nullptr) return detail::expected("a list");
    for (auto element = json.begin(); !verdict && element != json.end(); ++element) {
      verdict = read_json(*element, value.emplace_back(), unknown);
    }
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>) {
    if (json.as<std::string_view>() == nullptr) return detail::expected("a string");
    value = *json.as<std::string_view>();
  } else if constexpr (std::is_same_v<T, bool>) {
    if (json.as<bool>() == nullptr) return detail::expected("true or false");
    value = *json.as<bool>();
  } else if constexpr (NamedEnum<T>) {
    std::size_t index = 0;
    verdict = detail::read_name(json, kNames<T>, index);
    value = static_cast<T>(index);
  } else if constexpr (std::is_integral_v<T>) {
    constexpr auto kMost = static_cast<std::int64_t>(std::min<std::uint64_t>(std::numeric_limits<T>::max(), INT64_MAX));
    std::int64_t number = 0;
    verdict = detail::read_integer(json, std::numeric_limits<T>::min(), kMost, number);
    value = static_cast<T>(number);
  } else {
    Duration seconds{};
    verdict = detail::read_seconds(json, seconds);
    if constexpr (std::is_same_v<T, double>) {
      value = in_seconds(seconds);
    } else {
      value = T(seconds);
    }
  }
  return verdict;
}

std::string describe(const BadField& field);

template <class T>
Result<T> from_json(const Json& json) {
  T value{};
  if (const Verdict bad = read_json(json, value, Unknown::ignored)) return fail("{}", describe(*bad));
  return value;
}

}  // namespace bulkhead::protocol
