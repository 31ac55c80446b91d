// The format of the keeper's messages and of stored records. Unlike JSON it carries bytes as they are.
//
//   record   = { name-length:u8 name block }    an absent optional has no entry
//   block    = length:u32 value
//   value    = record | { block } | bytes | i64 | an enumerator's name        all little-endian
//
// A reader skips the names that it does not know and keeps its default for those that are missing, so a record may
// gain fields without breaking an older or a newer program.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <utility>

#include "common/base/fields.hpp"
#include "common/base/payload.hpp"
#include "common/base/time.hpp"

namespace bulkhead::packed {

static_assert(std::endian::native == std::endian::little);

using Entry = std::pair<std::string_view, std::string_view>;

std::size_t begin_block(std::string& out);
void end_block(std::string& out, std::size_t start);
std::size_t begin_entry(std::string& out, std::string_view name);
std::optional<std::string_view> take_block(std::string_view& in);
std::optional<Entry> take_entry(std::string_view& in);

// The value of the entry `name` in a well-formed record. Entries that are asked for in order are found at once.
class Entries {
 public:
  static std::optional<Entries> of(std::string_view record);
  std::optional<std::string_view> find(std::string_view name);

 private:
  explicit Entries(std::string_view record) : all_(record), rest_(record) {}

  std::string_view all_;
  std::string_view rest_;
};

template <class T>
void write(std::string& out, const T& value);

template <class T>
void write_entry(std::string& out, std::string_view name, const T& value) {
  if constexpr (kIsOptional<T>) {
    if (value) write_entry(out, name, *value);
  } else {
    const std::size_t start = begin_entry(out, name);
    write(out, value);
    end_block(out, start);
  }
}

template <class T>
void write(std::string& out, const T& value) {
  if constexpr (Record<T>) {
    for_each_field(value, [&](std::string_view name, const auto& member) { write_entry(out, name, member); });
  } else if constexpr (kIsVector<T>) {
    for (const auto& element : value) {
      const std::size_t start = begin_block(out);
      write(out, element);
      end_block(out, start);
    }
  } else if constexpr (std::is_same_v<T, std::string>) {
    out += value;
  } else if constexpr (std::is_same_v<T, Payload>) {
    out += value.view();
  } else if constexpr (NamedEnum<T>) {
    out += name_of(value);
  } else if constexpr (std::is_same_v<T, Duration>) {
    write(out, value.count());
  } else if constexpr (std::is_same_v<T, Instant> || std::is_same_v<T, WallTime>) {
    write(out, value.time_since_epoch());
  } else {
    static_assert(std::is_integral_v<T>);
    const auto bytes = std::bit_cast<std::array<char, 8>>(static_cast<std::int64_t>(value));
    out.append(bytes.data(), bytes.size());
  }
}

template <class T>
[[nodiscard]] bool read(std::string_view in, T& value) {
  if constexpr (Record<T>) {
    std::optional<Entries> entries = Entries::of(in);
    bool sound = entries.has_value();
    for_each_field(value, [&](std::string_view name, auto& member) {
      if (const auto found = sound ? entries->find(name) : std::nullopt) sound = read(*found, member);
    });
    return sound;
  } else if constexpr (kIsOptional<T>) {
    return read(in, value.emplace());
  } else if constexpr (kIsVector<T>) {
    value.clear();
    while (!in.empty()) {
      const auto block = take_block(in);
      if (!block || !read(*block, value.emplace_back())) return false;
    }
    return true;
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = in;
    return true;
  } else if constexpr (std::is_same_v<T, Payload>) {
    value = Payload(std::string(in));
    return true;
  } else if constexpr (NamedEnum<T>) {
    const std::optional<T> named = from_name<T>(in);
    value = named.value_or(value);
    return named.has_value();
  } else {
    std::int64_t number = 0;
    if (in.size() != sizeof number) return false;
    std::memcpy(&number, in.data(), sizeof number);
    if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(number);
    } else {
      value = T(Duration(number));
    }
    return true;
  }
}

template <Record T>
std::string pack(const T& record) {
  std::string out;
  write(out, record);
  return out;
}

template <Record T>
std::optional<T> unpack(std::string_view in) {
  T record{};
  if (!read(in, record)) return std::nullopt;
  return record;
}

// For what goes to disk: the record is followed by its checksum, so that damage is never read as data.
void seal(std::string& bytes);
std::optional<std::string_view> unseal(std::string_view bytes);

template <Record T>
std::string pack_sealed(const T& record) {
  std::string out = pack(record);
  seal(out);
  return out;
}

template <Record T>
std::optional<T> unpack_sealed(std::string_view in) {
  const auto body = unseal(in);
  return body ? unpack<T>(*body) : std::nullopt;
}

}  // namespace bulkhead::packed
