#include "config/accounts.hpp"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

#include "base/units.hpp"

namespace bulkhead::config {
namespace {

// A passwd or group entry, with the memory that its strings point into.
template <class Entry>
struct Found {
  Entry entry{};
  std::vector<char> strings;
};

template <class Id, class Entry>
std::optional<Found<Entry>> look_up(int (*get)(Id, Entry*, char*, std::size_t, Entry**), Id id) {
  constexpr std::size_t kLargestEntry = std::size_t{16} << 20U;  // A group's entry lists all its members.
  Found<Entry> found;
  Entry* result = nullptr;
  for (std::size_t size = 4096; size <= kLargestEntry; size *= 4) {
    found.strings.resize(size);
    if (get(id, &found.entry, found.strings.data(), size, &result) != ERANGE) break;
  }
  if (result == nullptr) return std::nullopt;
  return found;
}

std::optional<std::uint32_t> numeric_id(std::string_view written) {
  const auto id = parse_integer<std::uint32_t>(written);
  return id == UINT32_MAX ? std::nullopt : id;  // To the kernel, -1 means "leave it as it is".
}

Result<Uid> read_user(const Value& value) {
  const std::string name = TRY(read_text(value, "a user's name or number"));
  if (const auto id = numeric_id(name)) return *id;
  if (const auto user = look_up(::getpwnam_r, name.c_str())) return user->entry.pw_uid;
  return value.refuse("there is no user {}; give the name of one that exists, or a number", in_quotes(name));
}

Result<Gid> read_group(const Value& value) {
  const std::string name = TRY(read_text(value, "a group's name or number"));
  if (const auto id = numeric_id(name)) return *id;
  if (const auto group = look_up(::getgrnam_r, name.c_str())) return group->entry.gr_gid;
  return value.refuse("there is no group {}; give the name of one that exists, or a number", in_quotes(name));
}

Result<std::vector<std::uint32_t>> read_ids(const Value& value, Result<std::uint32_t> (*read)(const Value&)) {
  std::vector<std::uint32_t> ids;
  for (const Value& item : value.items()) ids.push_back(TRY(read(item)));
  return ids;
}

std::vector<Gid> groups_of(const ::passwd& user) {
  std::vector<Gid> groups(NGROUPS_MAX);
  int count = NGROUPS_MAX;
  ::getgrouplist(user.pw_name, user.pw_gid, groups.data(), &count);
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
    Account own = own_account();
    if (uid == own.identity.uid) return own;
    return value.refuse("a daemon that is not root can run workers only as its own user, {}", in_quotes(own.name));
  }
  // Two names may share a number and differ in their groups.
  const std::string& name = value.node->scalar;
  const auto user = numeric_id(name) ? look_up(::getpwuid_r, uid) : look_up(::getpwnam_r, name.c_str());
  if (!user) return value.refuse("there is no user {}; a worker needs an account, for its group and home", uid);
  return Account{{uid, user->entry.pw_gid, groups_of(user->entry)}, user->entry.pw_name, user->entry.pw_dir};
}

Account own_account() {
  const Identity identity{::geteuid(), ::getegid(), own_groups()};
  const auto user = look_up(::getpwuid_r, identity.uid);
  if (!user) return {identity, text("{}", identity.uid), "/"};  // Usual in a container.
  return {identity, user->entry.pw_name, user->entry.pw_dir};
}

}  // namespace bulkhead::config
