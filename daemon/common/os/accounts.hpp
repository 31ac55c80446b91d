// The user database. It may be on the network, so a question may block, and a failure is not an absence.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/base/result.hpp"

namespace bulkhead::os {

struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
  std::string name;
  std::string home;
};

Result<std::optional<Account>> find_account(uid_t uid);
Result<std::optional<Account>> find_account(const std::string& name);
Result<std::optional<gid_t>> find_group(const std::string& name);

}  // namespace bulkhead::os
