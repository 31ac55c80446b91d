#include "common/systemd/login.hpp"

#include <systemd/sd-login.h>
#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "common/base/format.hpp"
#include "common/os/file.hpp"

namespace bulkhead::sd {
namespace {

// `ask` is one of sd-login's getters. Empty if it has no answer.
template <class Id>
std::string answer_of(int (*ask)(Id, char**), Id subject) {
  char* answer = nullptr;
  if (ask(subject, &answer) < 0) return "";
  return std::unique_ptr<char, decltype(&::free)>(answer, ::free).get();
}

}  // namespace

bool ends_at_logout() {
  static const bool kIsUnderUserManager = !answer_of<pid_t>(::sd_pid_get_user_unit, 0).empty();
  // While a user is logged in, sd-login does not tell whether they linger.
  const char* user = kIsUnderUserManager ? std::getenv("USER") : nullptr;
  return user != nullptr && !os::exists(text("/var/lib/systemd/linger/{}", user));
}

std::string why_stopped() {
  const std::string state = answer_of<uid_t>(::sd_uid_get_state, ::geteuid());
  const bool is_logged_in = state == "active" || state == "online";
  if (is_logged_in || !ends_at_logout()) return "bulkhead was stopped";
  return "bulkhead was stopped by its user's logout; `loginctl enable-linger` keeps it running";
}

}  // namespace bulkhead::sd
