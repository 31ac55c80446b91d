// A user's own daemon runs under that user's service manager, which ends at their last logout unless it is to linger.
#pragma once

#include <string>

namespace bulkhead::sd {

// Do not ask before the process is in its final unit.
bool ends_at_logout();

// For the jobs that end because this process has been told to stop.
std::string why_stopped();

}  // namespace bulkhead::sd
