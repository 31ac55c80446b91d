// What a process has from its parent, and a job that the keeper spawns would not.
#pragma once

#include <string>
#include <vector>

namespace bulkhead::os {

// The same for two processes only if they share all namespaces and their root folder. Empty without /proc.
std::string name_own_namespaces();

bool has_terminal();

// Those above 2 that an exec would pass on.
std::vector<int> inherited_fds();

}  // namespace bulkhead::os
