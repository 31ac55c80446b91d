#pragma once

#include "store/sqlite.hpp"

namespace bulkhead::store {

constexpr int kSchemaVersion = 1;

// Makes the store if there is none. One that is damaged, or of a later version, is refused untouched.
Result<Database> open_checked(const std::string& path);

}  // namespace bulkhead::store
