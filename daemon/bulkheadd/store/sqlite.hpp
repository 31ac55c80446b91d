// The little of SQLite's C interface that the store needs, with owners and Results.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <unordered_map>
#include <variant>

#include "common/base/result.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace bulkhead::store {

// Error numbers. A statement that is itself at fault has none.
constexpr int kDamaged = EBADMSG;  // The file cannot be trusted.
constexpr int kTooNew = EPROTO;    // It was written by a later release.
constexpr int kInUse = EBUSY;      // Another process has it open.
constexpr int kFull = ENOSPC;      // The disk or a quota has no room.
constexpr int kFailing = EIO;      // Any other trouble with the file.

inline Error disk_is_full() { return {"the disk is full", kFull}; }

struct Blob {
  std::string_view bytes;
};

struct Value : std::variant<std::nullptr_t, std::int64_t, std::string_view, Blob> {
  using variant::variant;
  Value(std::uint64_t number) : variant(static_cast<std::int64_t>(number)) {}  // NOLINT(*-explicit-*)
};

class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  [[nodiscard]] std::int64_t number(int column) const;
  [[nodiscard]] std::string_view bytes(int column) const;

 private:
  sqlite3_stmt* statement_;
};

class Database {
 public:
  using OnRow = std::function<Result<>(const Row&)>;

  // The file must exist. Closing writes nothing to it, so one that turns out damaged stays as it was.
  static Result<Database> open(const std::string& path);

  // `sql` is a literal: its statement is prepared once.
  Result<> run(const char* sql, std::initializer_list<Value> values = {}, const OnRow& on_row = nullptr);

  // The first column of the last row, or 0.
  Result<std::int64_t> number(const char* sql, std::initializer_list<Value> values = {});
  Result<> script(const char* sql);

  [[nodiscard]] std::int64_t rows_changed_so_far() const;
  [[nodiscard]] bool changed_a_row() const;

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  [[nodiscard]] Failure last_error() const;

  std::unique_ptr<sqlite3, Closer> connection_;
  std::unordered_map<const char*, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
};

}  // namespace bulkhead::store
