// Reading and removing cgroups, by the paths of their folders.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/compartment.hpp"

namespace bulkhead::isolation {

// Without the newline; empty if the file cannot be read.
std::string read_knob(const std::string& path);

std::optional<std::uint64_t> read_number(const std::string& path);

// From a file of "key value" lines.
std::optional<std::uint64_t> read_keyed(const std::string& path, std::string_view key);

std::optional<Duration> read_cpu_time(const std::string& cgroup);
std::optional<Stall> read_stall(const std::string& path);
CpuSet read_cpus(const std::string& path);
CpuSet online_cpus();

// The processes of a cgroup and of those below it.
std::vector<pid_t> members_of(const std::string& cgroup);

// Removes an empty cgroup and those below it.
bool remove_cgroup(const std::string& cgroup);

// Kills what is in it first, and waits a few seconds for that to die.
bool purge_cgroup(const std::string& cgroup);

}  // namespace bulkhead::isolation
