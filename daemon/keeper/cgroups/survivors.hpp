// Processes that outlive SIGKILL, because they are frozen or wait in the kernel for a file system that does not answer.
// They never run their own code again, but keep their cgroups from being removed. Any thread may call these.
#pragma once

#include <string>
#include <vector>

#include "common/base/time.hpp"

namespace bulkhead::isolation {

// Whether all that holds these cgroups has been reported before, so that waiting for it would be in vain.
bool hold_only_known_survivors(const std::vector<std::string>& cgroups);

// Logs each process in these cgroups, once.
void report_survivors(const std::vector<std::string>& cgroups, Duration waited);

}  // namespace bulkhead::isolation
