#include "server/users.hpp"

#include <pwd.h>
#include <unistd.h>

#include "base/text.hpp"

namespace bulkhead::server {

User find_user(Uid uid) {
  std::vector<char> strings(16384);
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(uid, &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? User{printable(entry.pw_name), entry.pw_dir} : User{text("{}", uid)};
}

Words minimal_environment(const User& user) {
  return {"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8", "HOME=" + user.home,
          "USER=" + user.name, "LOGNAME=" + user.name};
}

Users::Users(sd::Loop& loop) : loop_(loop), known_{{::geteuid(), owner()}} {}

const User& Users::owner() {
  static const User kOwner = find_user(::geteuid());
  return kOwner;
}

void Users::look_up(Uid uid, std::function<void(const User&)> done) {
  if (const auto known = known_.find(uid); known != known_.end()) return done(known->second);
  loop_.offload(
      thread_, [uid] { return find_user(uid); },
      [this, uid, done = std::move(done)](User user) { done(known_[uid] = std::move(user)); });
}

}  // namespace bulkhead::server
