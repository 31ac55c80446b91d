#include "common/config/accounts.hpp"

#include <grp.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "common/base/units.hpp"
#include "common/os/accounts.hpp"

namespace bulkhead::config {
namespace {

// An error of the database is told at the place in the file that led to the question.
template <class T>
Result<T> at(const Value& value, Result<T> answer) {
  if (!answer) return value.refuse("{}", answer.error().message);
  return answer;
}

std::optional<std::uint32_t> numeric_id(std::string_view written) {
  const auto id = parse_integer<std::uint32_t>(written);
  return id == UINT32_MAX ? std::nullopt : id;  // To the kernel, -1 means "leave it as it is".
}

Result<Uid> read_user(const Value& value) {
  const std::string name = TRY(read_text(value, "a user's name or number"));
  if (const auto id = numeric_id(name)) return *id;
  if (const auto user = TRY(at(value, os::find_account(name)))) return user->uid;
  return value.refuse("there is no user {}; give the name of one that exists, or a number", in_quotes(name));
}

Result<Gid> read_group(const Value& value) {
  const std::string name = TRY(read_text(value, "a group's name or number"));
  if (const auto id = numeric_id(name)) return *id;
  if (const auto group = TRY(at(value, os::find_group(name)))) return *group;
  return value.refuse("there is no group {}; give the name of one that exists, or a number", in_quotes(name));
}

Result<std::vector<std::uint32_t>> read_ids(const Value& value, Result<std::uint32_t> (*read)(const Value&)) {
  std::vector<std::uint32_t> ids;
  for (const Value& item : value.items()) ids.push_back(TRY(read(item)));
  return ids;
}

std::vector<Gid> groups_of(const os::Account& user) {
  std::vector<Gid> groups(NGROUPS_MAX);
  int count = NGROUPS_MAX;
  ::getgrouplist(user.name.c_str(), user.gid, groups.data(), &count);
  return {groups.begin(), groups.begin() + std::min(count, NGROUPS_MAX)};
}

std::vector<Gid> own_groups() {
  std::vector<Gid> groups(::getgroups(0, nullptr));
  groups.resize(std::max(0, ::getgroups(static_cast<int>(groups.size()), groups.data())));
  return groups;
}

}  // namespace

Result<std::vector<Uid>> read_users(const Value& value) { return read_ids(value, read_user); }
Result<std::vector<Gid>> read_groups(const Value& value) { return read_ids(value, read_group); }

Result<Account> read_account(const Value& value) {
  const Uid uid = TRY(read_user(value));
  if (::geteuid() != 0) {
    // Without root even the groups cannot be changed, so they are those of this process and not of the database.
    Account own = TRY(own_account(value));
    if (uid == own.identity.uid) return own;
    return value.refuse("a daemon that is not root can run workers only as its own user, {}", in_quotes(own.name));
  }
  // Two names may share a number and differ in their groups.
  const std::string& name = value.node->scalar;
  const auto user = TRY(at(value, numeric_id(name) ? os::find_account(uid) : os::find_account(name)));
  if (!user) return value.refuse("there is no user {}; a worker needs an account, for its group and home", uid);
  return Account{{uid, user->gid, groups_of(*user)}, user->name, user->home};
}

Result<Account> own_account(const Value& value) {
  const Identity identity{::geteuid(), ::getegid(), own_groups()};
  const auto user = TRY(at(value, os::find_account(identity.uid)));
  if (!user) return Account{identity, text("{}", identity.uid), "/"};  // Usual in a container.
  return Account{identity, user->name, user->home};
}

}  // namespace bulkhead::config
