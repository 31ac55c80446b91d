// A user's own daemon runs under that user's service manager, which ends at their last logout unless it is to linger.
#pragma once

#include <optional>
#include <string>

namespace bulkhead::sd {

// If this process would end with its user's last login: that, and the cure.
std::optional<std::string> logout_warning();

// For the jobs that end because this process has been told to stop.
std::string why_stopped();

}  // namespace bulkhead::sd
