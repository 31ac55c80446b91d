#pragma once

#include "bulkheadd/store/sqlite.hpp"

namespace bulkhead::store {

constexpr int kSchemaVersion = 2;

// Makes the store if there is none. One that is damaged, or of a later version, is refused untouched.
Result<Database> open_checked(const std::string& path);

// `migrate` brings a store of an earlier version to this one, within a transaction. It takes the same short time and
// the same little room whatever the store holds.
Result<bool> is_outdated(Database& database);
Result<> migrate(Database& database);

// Adds the indexes that not every store of this version has. Any release keeps them up, and none needs them.
void add_optional_indexes(Database& database);

}  // namespace bulkhead::store
