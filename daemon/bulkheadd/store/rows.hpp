// Records in the columns of the store, where each is followed by its checksum.
#pragma once

#include "bulkheadd/store/codec.hpp"
#include "bulkheadd/store/sqlite.hpp"
#include "common/base/packed.hpp"

namespace bulkhead::store {

inline Failure damaged_record() { return Failure(Error{"a record does not match its checksum", kDamaged}); }

template <class T>
std::string pack(const T& model) {
  std::string bytes = encode(model);
  packed::seal(bytes);
  return bytes;
}

inline Result<std::string_view> unseal(const Row& row, int column) {
  const auto bytes = packed::unseal(row.bytes(column));
  if (!bytes) return damaged_record();
  return *bytes;
}

template <class T>
Result<T> decode_whole(std::string_view bytes) {
  auto model = decode<T>(bytes);
  if (!model) return damaged_record();
  return std::move(*model);
}

template <class T>
Result<T> unpack(const Row& row, int column) {
  return decode_whole<T>(TRY(unseal(row, column)));
}

// The records in the first column.
template <class T>
Result<std::vector<T>> select(Database& database, const char* sql, std::initializer_list<Value> values = {}) {
  std::vector<T> records;
  TRY(database.run(sql, values, [&](const Row& row) -> Result<> {
    records.push_back(TRY(unpack<T>(row, 0)));
    return {};
  }));
  return records;
}

template <class T>
Result<std::optional<T>> select_one(Database& database, const char* sql, std::initializer_list<Value> values = {}) {
  std::vector<T> records = TRY(select<T>(database, sql, values));
  return records.empty() ? std::nullopt : std::optional(std::move(records.front()));
}

inline Value text_or_null(std::string_view string) { return string.empty() ? Value(nullptr) : Value(string); }

}  // namespace bulkhead::store
