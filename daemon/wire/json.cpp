#include "wire/json.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace bulkhead::wire {
namespace {

// Receives the parser's events, and stops it at the first value that is too deep or one too many.
class Builder {
 public:
  Json root;
  std::string error;

  bool null() { return add(std::monostate()); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) {
    return value > INT64_MAX ? add(static_cast<double>(value)) : add(static_cast<std::int64_t>(value));
  }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(const std::string& value) { return add(value); }
  static bool binary(const nlohmann::json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(Json::Object()); }
  bool start_array(std::size_t /*size*/) { return open(Json::Array()); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(const std::string& name) {
    std::get<Json::Object>(open_.back()->value).push_back({name, {}});
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const std::exception& exception) {
    std::string_view what = exception.what();
    if (const std::size_t dash = what.find(" - "); dash != std::string::npos) what.remove_prefix(dash + 3);
    error = text("not valid JSON at byte {}: {}", position, printable(shorten(what, 160)));
    return false;
  }

 private:
  Json& next_value() {
    if (open_.empty()) return root;
    if (auto* array = std::get_if<Json::Array>(&open_.back()->value)) return array->emplace_back();
    return std::get<Json::Object>(open_.back()->value).back().value;
  }

  template <class T>
  bool add(T value) {
    last_ = &next_value();
    last_->value = std::move(value);
    if (++count_ > Json::kMostValues) error = text("more than {} values", Json::kMostValues);
    return error.empty();
  }

  template <class T>
  bool open(T container) {
    if (open_.size() == Json::kDeepest) error = text("nested more than {} deep", Json::kDeepest);
    if (!add(std::move(container))) return false;
    open_.push_back(last_);
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::vector<Json*> open_;
  Json* last_ = nullptr;
  std::size_t count_ = 0;
};

bool stands_for_itself(char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; }

}  // namespace

Result<Json> Json::parse(std::string_view source) {
  Builder builder;
  if (!nlohmann::json::sax_parse(source.begin(), source.end(), &builder)) return fail("{}", builder.error);
  return std::move(builder.root);
}

const Json* Json::find(std::string_view name) const {
  const auto* object = as<Object>();
  if (object == nullptr) return nullptr;
  const auto found = std::ranges::find(*object, name, &Member::name);
  return found == object->end() || found->value.is_null() ? nullptr : &found->value;
}

void write_string(std::string& out, std::string_view string) {
  out += '"';
  while (true) {
    const auto plain = std::ranges::find_if_not(string, stands_for_itself) - string.begin();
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
  out += '"';
}

}  // namespace bulkhead::wire
