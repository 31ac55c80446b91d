#include "common/os/accounts.hpp"

#include <grp.h>
#include <pwd.h>

#include <vector>

namespace bulkhead::os {
namespace {

// `convert` copies what is wanted out of the entry, whose strings do not outlast the call.
template <class Id, class Entry, class T>
Result<std::optional<T>> look_up(int (*get)(Id, Entry*, char*, std::size_t, Entry**), Id id,
                                 T (*convert)(const Entry&)) {
  constexpr std::size_t kLargestEntry = std::size_t{16} << 20U;  // A group's entry lists all its members.
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> strings;
  int error = ERANGE;
  for (std::size_t size = 4096; error == ERANGE && size <= kLargestEntry; size *= 4) {
    strings.resize(size);
    error = get(id, &entry, strings.data(), size, &found);
  }
  if (found != nullptr) return convert(entry);
  if (error == 0 || error == ENOENT || error == ESRCH) return std::nullopt;
  return fail("the user database cannot be asked: {}", describe_errno(error));
}

Account account_of(const passwd& entry) { return {entry.pw_uid, entry.pw_gid, entry.pw_name, entry.pw_dir}; }
gid_t gid_of(const group& entry) { return entry.gr_gid; }

}  // namespace

Result<std::optional<Account>> find_account(uid_t uid) { return look_up(::getpwuid_r, uid, account_of); }
Result<std::optional<Account>> find_account(const std::string& name) {
  return look_up(::getpwnam_r, name.c_str(), account_of);
}
Result<std::optional<gid_t>> find_group(const std::string& name) { return look_up(::getgrnam_r, name.c_str(), gid_of); }

}  // namespace bulkhead::os
