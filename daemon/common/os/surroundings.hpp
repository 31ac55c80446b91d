// What a process has from its parent, and a job that the keeper spawns would not.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace bulkhead::os {

constexpr std::array kNamespaceKinds{"cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"};
using NamespaceLinks = std::array<std::string, kNamespaceKinds.size()>;

// From the folder /proc/PID. One that the kernel lacks, or that this process may not read, is empty.
NamespaceLinks read_namespace_links(int process_folder);

// The same for two processes only if they share all namespaces and their root folder, and have as many seccomp filters.
// Empty without /proc.
std::string name_own_namespaces();

bool has_terminal();

// Those above 2 that an exec would pass on.
std::vector<int> inherited_fds();

}  // namespace bulkhead::os
