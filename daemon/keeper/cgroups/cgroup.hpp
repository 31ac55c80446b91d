// Reading and removing cgroups, by the paths of their folders.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/result.hpp"
#include "common/model/cgroup_spec.hpp"

namespace bulkhead::isolation {

// Without the newline; empty if the file cannot be read.
std::string read_knob(const std::string& path);

std::optional<std::uint64_t> read_number(const std::string& path);

// From a file of "key value" lines.
std::optional<std::uint64_t> read_keyed(const std::string& path, std::string_view key);

std::optional<Duration> read_cpu_time(const std::string& cgroup);
std::optional<Duration> cpu_time_in(std::string_view cpu_stat);
std::optional<Stall> read_stall(const std::string& path);
CpuSet read_cpus(const std::string& path);
CpuSet online_cpus();

// A cgroup and those below it, each after its children.
std::vector<std::string> subtree_of(const std::string& cgroup);

std::vector<pid_t> direct_members_of(const std::string& cgroup);

// The processes of a cgroup and of those below it.
std::vector<pid_t> members_of(const std::string& cgroup);

// Has a v2 cgroup and those below it hand on no controller. Only then can a process join it.
Result<> withdraw_controllers(const std::string& cgroup);

// Removes an empty cgroup and those below it.
bool remove_cgroup(const std::string& cgroup);

// Kills what is in them first, and waits a few seconds in all for that to die. A process that does not is logged, keeps
// its cgroup, and is not waited for again.
void purge_cgroups(const std::vector<std::string>& cgroups);
void purge_cgroup(const std::string& cgroup);

}  // namespace bulkhead::isolation
