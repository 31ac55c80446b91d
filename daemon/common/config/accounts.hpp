// Users and groups. A look-up may go over the network, and so may block.
#pragma once

#include "common/config/values.hpp"
#include "common/model/process.hpp"

namespace bulkhead::config {

struct Account {
  Identity identity;
  std::string name;
  std::string home;
};

// Names or numbers. A number need not be in the system's database.
Result<std::vector<Uid>> read_users(const Value& value);
Result<std::vector<Gid>> read_groups(const Value& value);

// A user that this process is able to start others as.
Result<Account> read_account(const Value& value);

Result<Account> own_account(const Value& value);

}  // namespace bulkhead::config
