// What holds a process in, apart from its user's rights: a container, or the sandbox of a systemd unit.
//
// The daemon has no capabilities, and so may not read another user's links in /proc/PID/ns. Most of this therefore
// comes from files that /proc shows to everybody, and that the process cannot forge.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "common/os/surroundings.hpp"

namespace bulkhead::os {

struct Confinement {
  // A mount's id belongs to one mount namespace, and its path is shown from the process's root folder on.
  std::string first_mount;
  std::string uid_map;
  std::size_t pid_namespaces = 0;
  ino_t network = 0;          // Of a file that each network namespace has for itself.
  NamespaceLinks links = {};  // Empty where they may not be read.
  std::uint64_t seccomp_filters = 0;
  std::string security_label;  // Of AppArmor or SELinux. Empty for one that confines nothing.
  bool no_new_privs = false;
  std::uint64_t capabilities = 0;
  std::uint64_t capability_bound = 0;  // The most that a setuid program would give it.
};

// Nothing for a process that has exited, or that /proc hides.
std::optional<Confinement> confinement_of(pid_t process);

// The first thing in which they differ, as in "mount namespace or root folder". Capabilities count only where a process
// of the user would get those that `inner` has done without.
std::optional<std::string> find_difference(const Confinement& inner, const Confinement& outer, uid_t user);

bool has_capability(pid_t process, int capability);
std::uint64_t count_own_seccomp_filters();

}  // namespace bulkhead::os
