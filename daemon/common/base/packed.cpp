#include "common/base/packed.hpp"

#include "common/base/text.hpp"

namespace bulkhead::packed {

using Length = std::uint32_t;

std::size_t begin_block(std::string& out) {
  out.append(sizeof(Length), '\0');
  return out.size();
}

void end_block(std::string& out, std::size_t start) {
  const auto length = static_cast<Length>(out.size() - start);
  std::memcpy(&out[start - sizeof length], &length, sizeof length);
}

std::size_t begin_entry(std::string& out, std::string_view name) {
  out.push_back(static_cast<char>(name.size()));
  out += name;
  return begin_block(out);
}

std::optional<std::string_view> take_block(std::string_view& in) {
  Length length = 0;
  if (in.size() < sizeof length) return std::nullopt;
  std::memcpy(&length, in.data(), sizeof length);
  if (in.size() - sizeof length < length) return std::nullopt;
  const std::string_view block = in.substr(sizeof length, length);
  in.remove_prefix(sizeof length + length);
  return block;
}

std::optional<Entry> take_entry(std::string_view& in) {
  if (in.empty()) return std::nullopt;
  const std::size_t length = static_cast<unsigned char>(in.front());
  if (length == 0 || in.size() <= length) return std::nullopt;
  std::string_view rest = in.substr(1 + length);
  const auto block = take_block(rest);
  if (!block) return std::nullopt;
  return Entry{std::exchange(in, rest).substr(1, length), *block};
}

void seal(std::string& bytes) { write(bytes, checksum(bytes)); }

std::optional<std::string_view> unseal(std::string_view bytes) {
  std::uint64_t sum = 0;
  const std::string_view body = bytes.substr(0, bytes.size() - std::min(bytes.size(), sizeof sum));
  if (!read(bytes.substr(body.size()), sum) || sum != checksum(body)) return std::nullopt;
  return body;
}

std::optional<Entries> Entries::of(std::string_view record) {
  for (std::string_view rest = record; !rest.empty();) {
    if (!take_entry(rest)) return std::nullopt;
  }
  return Entries(record);
}

std::optional<std::string_view> Entries::find(std::string_view name) {
  for (std::string_view rest : {rest_, all_}) {
    while (const auto entry = take_entry(rest)) {
      if (entry->first != name) continue;
      rest_ = rest;
      return entry->second;
    }
  }
  return std::nullopt;
}

}  // namespace bulkhead::packed
