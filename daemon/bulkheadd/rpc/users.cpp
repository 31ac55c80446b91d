#include "bulkheadd/rpc/users.hpp"

#include <unistd.h>

#include "common/base/text.hpp"
#include "common/os/accounts.hpp"

namespace bulkhead::server {

namespace {

constexpr Duration kFreshFor = 10s;

}  // namespace

User find_user(Uid uid) {
  const auto found = os::find_account(uid);
  if (!found) return {.name = text("{}", uid), .lookup_error = found.error().message};
  if (!*found) return {.name = text("{}", uid)};
  return {.name = printable((*found)->name), .home = (*found)->home, .has_account = true};
}

Words minimal_environment(const User& user) { return bulkhead::minimal_environment(user.name, user.home); }

void Users::look_up(Uid uid, std::function<void(const User&)> done) {
  const auto known = known_.find(uid);
  if (known == known_.end()) return ask(uid, std::move(done));
  if (clock_now() >= known->second.stale_from) {
    known->second.stale_from = clock_now() + kFreshFor;
    ask(uid, [](const User&) {});
  }
  done(known->second.user);
}

void Users::ask(Uid uid, std::function<void(const User&)> done) {
  loop_.offload(
      thread_, [uid] { return find_user(uid); },
      [this, uid, done = std::move(done)](const User& user) {
        if (user.has_account) {
          known_[uid] = {user, clock_now() + kFreshFor};
        } else if (!user.lookup_error) {
          known_.erase(uid);
        }
        done(user);
      });
}

}  // namespace bulkhead::server
