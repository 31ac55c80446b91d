#include "bulkheadd/store/sqlite.hpp"

#include <sqlite3.h>

#include "common/base/overloaded.hpp"

namespace bulkhead::store {
namespace {

int bind_value(sqlite3_stmt* statement, int place, const Value::variant& value) {
  return std::visit(Overloaded{
                        [&](std::nullptr_t) { return ::sqlite3_bind_null(statement, place); },
                        [&](std::int64_t number) { return ::sqlite3_bind_int64(statement, place, number); },
                        [&](std::string_view string) {
                          return ::sqlite3_bind_text64(statement, place, string.data(), string.size(), nullptr,
                                                       SQLITE_UTF8);
                        },
                        [&](Blob blob) {
                          return ::sqlite3_bind_blob64(statement, place, blob.bytes.data(), blob.bytes.size(), nullptr);
                        },
                    },
                    value);
}

}  // namespace

std::int64_t Row::number(int column) const { return ::sqlite3_column_int64(statement_, column); }

std::string_view Row::bytes(int column) const {
  const auto* data = static_cast<const char*>(::sqlite3_column_blob(statement_, column));
  return {data, static_cast<std::size_t>(::sqlite3_column_bytes(statement_, column))};
}

void Database::Closer::operator()(sqlite3* connection) const { ::sqlite3_close_v2(connection); }
void Database::Closer::operator()(sqlite3_stmt* statement) const { ::sqlite3_finalize(statement); }

Result<Database> Database::open(const std::string& path) {
  Database database;
  sqlite3* connection = nullptr;
  const int opened = ::sqlite3_open_v2(path.c_str(), &connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  database.connection_.reset(connection);
  if (opened != SQLITE_OK) return database.last_error();
  ::sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  return database;
}

Failure Database::last_error() const {
  const int code = ::sqlite3_errcode(connection_.get());
  const int system_error = ::sqlite3_system_errno(connection_.get());
  const bool is_from_system = (code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && system_error != 0;
  Error error{::sqlite3_errmsg(connection_.get()), kFailing};
  if (code == SQLITE_CONSTRAINT || code == SQLITE_TOOBIG) error.number = 0;
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) error.number = kDamaged;
  if (code == SQLITE_BUSY) error.number = kInUse;
  if (code == SQLITE_FULL) error = disk_is_full();
  if (is_from_system) error.message += ": " + describe_errno(system_error);
  if (is_from_system && (system_error == ENOSPC || system_error == EDQUOT)) error.number = kFull;
  return Failure(std::move(error));
}

Result<> Database::run(const char* sql, std::initializer_list<Value> values, const OnRow& on_row) {
  auto& kept = statements_[sql];
  sqlite3_stmt* statement = kept.get();
  if (statement == nullptr) {
    if (::sqlite3_prepare_v3(connection_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr) != SQLITE_OK) {
      return last_error();
    }
    kept.reset(statement);
  }
  const std::unique_ptr<sqlite3_stmt, decltype(&::sqlite3_reset)> reset_on_return(statement, ::sqlite3_reset);
  for (int place = 0; const Value& value : values) {
    if (bind_value(statement, ++place, value) != SQLITE_OK) return last_error();
  }
  int step = 0;
  while ((step = ::sqlite3_step(statement)) == SQLITE_ROW) {
    if (on_row) TRY(on_row(Row(statement)));
  }
  if (step != SQLITE_DONE) return last_error();
  return {};
}

Result<std::int64_t> Database::number(const char* sql, std::initializer_list<Value> values) {
  std::int64_t found = 0;
  TRY(run(sql, values, [&](const Row& row) -> Result<> {
    found = row.number(0);
    return {};
  }));
  return found;
}

Result<> Database::script(const char* sql) {
  if (::sqlite3_exec(connection_.get(), sql, nullptr, nullptr, nullptr) != SQLITE_OK) return last_error();
  return {};
}

std::int64_t Database::rows_changed_so_far() const { return ::sqlite3_total_changes64(connection_.get()); }

bool Database::changed_a_row() const { return ::sqlite3_changes(connection_.get()) > 0; }

}  // namespace bulkhead::store
