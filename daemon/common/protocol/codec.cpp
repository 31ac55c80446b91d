#include "common/protocol/codec.hpp"

#include <algorithm>
#include <cmath>

#include "common/base/text.hpp"
#include "common/protocol/base64.hpp"

namespace bulkhead::protocol {
namespace {

constexpr std::string_view kTwinSuffix = "_base64";

std::string twin_of(std::string_view name) { return std::string(name).append(kTwinSuffix); }

void write_list(std::string& out, std::string_view name, const std::vector<std::string_view>& words) {
  const bool plain = std::ranges::all_of(
      words, [](std::string_view word) { return word.find('\0') == std::string::npos && is_utf8(word); });
  detail::write_key(out, plain ? std::string(name) : twin_of(name));
  out += '[';
  for (const std::string_view word : words) {
    if (out.back() != '[') out += ',';
    plain ? write_string(out, word) : write_string(out, to_base64(word));
  }
  out += ']';
}

// Calls `use(bytes)` for the field's string, or for each string of its list, after undoing any base64.
template <class Use>
Verdict read_strings(const Json& object, std::string_view name, bool list, const Use& use) {
  const Json* plain = object.find(name);
  const Json* twin = object.find(name, kTwinSuffix);
  if (plain != nullptr && twin != nullptr) return BadField{twin_of(name), text("cannot stand beside '{}'", name)};
  const Json* given = plain != nullptr ? plain : twin;
  if (given == nullptr) return std::nullopt;

  const auto bad = [&](const char* problem) {
    return BadField{given == twin ? twin_of(name) : std::string(name), problem};
  };
  const char* wrong_type = list ? "must be a list of strings" : "must be a string";
  if (list && given->as<Json::Array>() == nullptr) return bad(wrong_type);
  for (auto element = list ? given->begin() : Json::Cursor{given}; element != given->end(); ++element) {
    const auto* string = (*element).as<std::string_view>();
    if (string == nullptr) return bad(wrong_type);
    const auto decoded = given == twin ? from_base64(*string) : std::nullopt;
    if (given == twin && !decoded) return bad("is not valid base64");
    if (!use(decoded ? *decoded : *string)) return bad("cannot hold a NUL character");
  }
  return std::nullopt;
}

}  // namespace

// systemd's parser refuses a NUL, and a message past 16 MiB, which two streams must fit with their escapes.
bool travels_as_text(std::string_view bytes) {
  constexpr std::size_t kLongestEscaped = std::size_t{7} << 20U;
  if (bytes.find('\0') != std::string::npos || !is_utf8(bytes)) return false;
  return bytes.size() * kLongestEscape <= kLongestEscaped || escaped_size(bytes) <= kLongestEscaped;
}

std::string describe(const BadField& field) {
  return field.name.empty() ? "it " + field.problem : text("{} {}", in_quotes(field.name), field.problem);
}

void write_bytes(std::string& out, std::string_view name, std::string_view bytes, bool plain) {
  detail::write_key(out, plain ? name : std::string_view(twin_of(name)));
  write_string(out, plain ? bytes : std::string_view(to_base64(bytes)));
}

namespace detail {

void write_key(std::string& out, std::string_view name) {
  out.append(out.back() == '{' ? "\"" : ",\"").append(name).append("\":");
}

void write_integer(std::string& out, std::int64_t value) { out += std::to_string(value); }

void write_seconds(std::string& out, Duration value) {
  const std::int64_t microseconds = std::max(value, 0us).count();
  out += text("{}.{:06}", microseconds / 1'000'000, microseconds % 1'000'000);
}

void write_twinned(std::string& out, std::string_view name, const Bytes& value) {
  write_bytes(out, name, value.data, travels_as_text(value.data));
}

void write_twinned(std::string& out, std::string_view name, const Words& value) {
  write_list(out, name, value.split());
}

void write_twinned(std::string& out, std::string_view name, const std::vector<Bytes>& value) {
  std::vector<std::string_view> words;
  words.reserve(value.size());
  for (const Bytes& bytes : value) words.emplace_back(bytes.data);
  write_list(out, name, words);
}

Verdict expected(const char* what) { return BadField{"", text("must be {}", what)}; }

Verdict within(std::string_view name, Verdict inner) {
  if (inner) inner->name = inner->name.empty() ? std::string(name) : text("{}.{}", name, inner->name);
  return inner;
}

Verdict check_names(const Json& object, std::span<const std::string_view> known, std::uint64_t twinned) {
  std::array<std::uint64_t, 2> seen{};  // Plain fields, and twins.
  for (const Json& member : object) {
    std::string_view name = member.name;
    const bool twin = name.ends_with(kTwinSuffix);
    if (twin) name.remove_suffix(kTwinSuffix.size());
    const auto found = std::ranges::find(known, name);
    const std::uint64_t bit = found == known.end() ? 0 : std::uint64_t{1} << (found - known.begin());
    if ((twin ? bit & twinned : bit) == 0) {
      return BadField{shorten(member.name, 200), "is not a parameter" + suggestion(member.name, known)};
    }
    std::uint64_t& earlier = seen.at(twin ? 1 : 0);
    if ((std::exchange(earlier, earlier | bit) & bit) != 0) return BadField{std::string(member.name), "is given twice"};
  }
  return std::nullopt;
}

Verdict read_integer(const Json& json, std::int64_t least, std::int64_t most, std::int64_t& value) {
  const auto* number = json.as<std::int64_t>();
  if (number == nullptr || *number < least || *number > most) {
    return expected(text("a whole number from {} to {}", least, most).c_str());
  }
  value = *number;
  return std::nullopt;
}

Verdict read_seconds(const Json& json, Duration& value) {
  constexpr double kMost = 1e11;
  double seconds = -1;
  if (const auto* whole = json.as<std::int64_t>()) seconds = static_cast<double>(*whole);
  if (const auto* real = json.as<double>()) seconds = *real;
  if (seconds < 0 || seconds > kMost) return expected("a number of seconds, not negative");
  value = Duration(std::llround(seconds * 1e6));
  return std::nullopt;
}

Verdict read_name(const Json& json, std::span<const std::string_view> names, std::size_t& index) {
  const auto* name = json.as<std::string_view>();
  const auto found = name != nullptr ? std::ranges::find(names, *name) : names.end();
  if (found == names.end()) return expected(("one of " + join(names, ", ")).c_str());
  index = found - names.begin();
  return std::nullopt;
}

Verdict read_twinned(const Json& object, std::string_view name, Bytes& value) {
  return read_strings(object, name, false, [&](std::string_view bytes) {
    value.data = bytes;
    return true;
  });
}

Verdict read_twinned(const Json& object, std::string_view name, Words& value) {
  return read_strings(object, name, true, [&](std::string_view word) {
    value.add(word);
    return word.find('\0') == std::string::npos;
  });
}

Verdict read_twinned(const Json& object, std::string_view name, std::vector<Bytes>& value) {
  return read_strings(object, name, true, [&](std::string_view item) {
    value.push_back({std::string(item)});
    return true;
  });
}

}  // namespace detail
}  // namespace bulkhead::protocol
