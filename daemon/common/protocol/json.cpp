#include "common/protocol/json.hpp"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "common/base/text.hpp"

namespace bulkhead::protocol {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

// Receives the parser's events, and stops it at the first value that is too deep or one too many.
// NOLINTBEGIN(readability-identifier-naming)
class Builder : public rapidjson::BaseReaderHandler<> {
 public:
  explicit Builder(std::vector<Json>& values) : values_(values) {}

  bool Null() { return add(std::monostate()); }
  bool Bool(bool value) { return add(value); }
  bool String(const char* start, unsigned size, bool /*copy*/) {
    return check({start, size}) && add(std::string_view(start, size));
  }
  bool Key(const char* start, unsigned size, bool /*copy*/) { return check(name_ = {start, size}); }
  bool StartObject() { return open(Json::Object()); }
  bool StartArray() { return open(Json::Array()); }
  bool EndObject(unsigned /*size*/) { return close(); }
  bool EndArray(unsigned /*size*/) { return close(); }

  // RapidJSON's own conversion is inexact, and reads outside its tables for some exponents (CVE-2024-38517).
  bool RawNumber(const char* start, unsigned size, bool /*copy*/) {
    const auto reads_as = [&](auto& number) {
      return std::from_chars(start, start + size, number) == std::from_chars_result{start + size};
    };
    if (std::int64_t whole = 0; reads_as(whole)) return add(whole);
    if (double real = 0; reads_as(real)) return add(real);
    return stop("a number is out of range");
  }

  [[nodiscard]] const std::string& objection() const { return objection_; }

 private:
  bool stop(std::string objection) {
    objection_ = std::move(objection);
    return false;
  }

  // After the escapes are undone, since half a surrogate pair is no text either.
  bool check(std::string_view string) { return is_utf8(string) || stop("a string is not valid UTF-8"); }

  template <class T>
  bool add(T value) {
    Json& added = values_.emplace_back();
    added.name = std::exchange(name_, {});
    added.value = value;
    return values_.size() <= Document::kMostValues || stop(text("more than {} values", Document::kMostValues));
  }

  template <class T>
  bool open(T container) {
    if (depth_ == open_.size()) return stop(text("nested more than {} deep", open_.size()));
    open_.at(depth_++) = static_cast<std::uint32_t>(values_.size());
    return add(container);
  }

  bool close() {
    const std::size_t container = open_.at(--depth_);
    values_[container].extent = values_.size() - container;
    return true;
  }

  std::vector<Json>& values_;
  std::string_view name_;
  std::array<std::uint32_t, Document::kDeepest> open_{};
  std::size_t depth_ = 0;
  std::string objection_;
};
// NOLINTEND(readability-identifier-naming)

constexpr auto kStandsForItself = [](char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; };

}  // namespace

Result<Document> Document::parse(std::string_view source) {
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  Document document;
  document.text_ = std::make_unique_for_overwrite<char[]>(source.size() + 1);  // NOLINT(*-c-arrays)
  *std::ranges::copy(source, document.text_.get()).out = '\0';
  document.values_.reserve(16);

  Builder builder(document.values_);
  rapidjson::InsituStringStream stream(document.text_.get());
  const rapidjson::ParseResult parsed =
      rapidjson::Reader().Parse<rapidjson::kParseInsituFlag | rapidjson::kParseNumbersAsStringsFlag>(stream, builder);
  if (!builder.objection().empty()) return fail("{}", builder.objection());
  if (!parsed) return fail("not valid JSON at byte {}: {}", parsed.Offset() + 1, GetParseError_En(parsed.Code()));
  if (stream.Tell() < source.size()) return fail("not valid JSON at byte {}: it is NUL", stream.Tell() + 1);
  return document;
}

const Json* Json::find(std::string_view stem, std::string_view suffix) const {
  for (const Json& member : *this) {
    if (member.name.size() == stem.size() + suffix.size() && member.name.starts_with(stem) &&
        member.name.ends_with(suffix)) {
      return member.as<std::monostate>() == nullptr ? &member : nullptr;
    }
  }
  return nullptr;
}

std::size_t escaped_size(std::string_view string) {
  std::size_t size = 2;
  for (const char byte : string) {
    const bool is_short = byte == '"' || byte == '\\' || byte == '\n';
    const bool may_be_control = static_cast<unsigned char>(byte) < ' ' || byte == '\x7f' || byte == '\xc2';
    size += is_short ? 2 : may_be_control ? kLongestEscape : 1;
  }
  return size;
}

void write_string(std::string& out, std::string_view string) {
  out += '"';
  write_escaped(out, string);
  out += '"';
}

void write_escaped(std::string& out, std::string_view string) {
  while (true) {
    const auto plain = std::ranges::find_if_not(string, kStandsForItself) - string.begin();
    out += string.substr(0, plain);
    string.remove_prefix(plain);
    if (string.empty()) break;

    const std::size_t length = utf8_length(string);
    const auto last = static_cast<unsigned char>(string[length == 2 ? 1 : 0]);
    if (length == 0) {
      out += "\\ufffd";
    } else if (last == '"' || last == '\\') {
      out.append(1, '\\').append(1, string.front());
    } else if (last == '\n') {
      out += "\\n";
    } else if (length == 1 || (string.front() == '\xc2' && last < 0xa0)) {
      out += text("\\u{:04x}", last);  // All control characters, since --json may go to a terminal.
    } else {
      out += string.substr(0, length);
    }
    string.remove_prefix(std::max<std::size_t>(length, 1));
  }
}

}  // namespace bulkhead::protocol
