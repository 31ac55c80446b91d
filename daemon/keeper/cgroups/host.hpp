// Where this host keeps its cgroups, and where this process is in them.
#pragma once

#include <optional>
#include <string>

#include "common/base/fields.hpp"
#include "common/base/result.hpp"

namespace bulkhead::isolation {

BULKHEAD_ENUM(Controller, cpuset, cpu, pids, memory, io)

struct Cgroup {
  std::string mount;
  std::string name;  // From the mount on: empty for the root, else with a leading slash.
  bool v2 = false;

  [[nodiscard]] std::string path() const { return mount + name; }
  [[nodiscard]] std::string file(std::string_view knob) const { return text("{}{}/{}", mount, name, knob); }
  [[nodiscard]] Cgroup child(std::string_view child) const { return {mount, text("{}/{}", name, child), v2}; }
};

struct Host {
  std::optional<Cgroup> unified;                        // Ours in the v2 hierarchy.
  EnumMap<Controller, std::optional<Cgroup>> legacy{};  // Ours for each controller that is bound to a v1 hierarchy.

  // Only reads.
  static Host discover();

  [[nodiscard]] bool is_hybrid() const;

  // Whether systemd has handed our v2 cgroup over, and no other process is in it.
  [[nodiscard]] bool is_ours_alone(const std::vector<int>& our_processes) const;
};

// The name of a process's cgroup in the v2 hierarchy.
std::optional<std::string> unified_cgroup_of(int pid);

bool lists_controller(const std::string& path, Controller controller);

// The calls into libcgroup.
Result<> create_legacy_group(const Cgroup& group, Controller controller);
Result<> write_limit(const Cgroup& group, Controller controller, const char* knob, const std::string& value);

}  // namespace bulkhead::isolation
