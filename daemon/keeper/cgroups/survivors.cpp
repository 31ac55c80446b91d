#include "keeper/cgroups/survivors.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"
#include "common/os/procfs.hpp"
#include "common/systemd/log.hpp"
#include "keeper/cgroups/cgroup.hpp"
#include "keeper/cgroups/host.hpp"

namespace bulkhead::isolation {
namespace {

constexpr std::size_t kMostNamed = 20;  // For each cgroup.

struct Reported {
  std::mutex mutex;
  std::set<pid_t> pids;
};

Reported& reported() {
  static Reported instance;
  return instance;
}

bool has_ended(pid_t pid) { return !os::is_alive(pid); }

// By the path of the cgroup that each is in.
std::map<std::string, std::set<pid_t>> occupants_of(const std::vector<std::string>& tops) {
  // A process that hangs while it exits, as in closing a file, is no longer in cgroup.procs. /proc still has its
  // cgroup.
  std::map<std::string, std::set<pid_t>> by_unified_name;
  for (const pid_t pid : os::all_processes()) by_unified_name[unified_cgroup_of(pid).value_or("")].insert(pid);
  by_unified_name.erase("");

  std::map<std::string, std::set<pid_t>> occupants;
  for (const std::string& top : tops) {
    for (const std::string& cgroup : subtree_of(top)) {
      const std::vector<pid_t> listed = direct_members_of(cgroup);
      std::set<pid_t> pids(listed.begin(), listed.end());
      for (const auto& [name, named] : by_unified_name) {
        if (cgroup.ends_with(name)) pids.insert(named.begin(), named.end());
      }
      std::erase_if(pids, has_ended);
      if (!pids.empty()) occupants[cgroup] = std::move(pids);
    }
  }
  return occupants;
}

std::string describe_process(pid_t pid) {
  const std::string name = read_knob(text("/proc/{}/comm", pid));
  const std::string function = read_knob(text("/proc/{}/wchan", pid));  // "0" where the kernel does not tell.
  if (function.empty() || function == "0") return text("{} ({})", pid, name);
  return text("{} ({}, waiting in {})", pid, name, function);
}

std::string describe_processes(const std::set<pid_t>& pids) {
  std::vector<std::string> parts;
  for (const pid_t pid : pids) {
    if (parts.size() == kMostNamed) return text("{} and {} more", join(parts, ", "), pids.size() - kMostNamed);
    parts.push_back(describe_process(pid));
  }
  return join(parts, ", ");
}

}  // namespace

bool hold_only_known_survivors(const std::vector<std::string>& cgroups) {
  const auto occupants = occupants_of(cgroups);
  const std::scoped_lock lock(reported().mutex);
  std::set<pid_t>& known = reported().pids;
  std::erase_if(known, has_ended);
  // Nothing tells which process holds a v1 cgroup while it exits. If there is a survivor, it is taken to be that one.
  if (known.empty()) return false;
  return std::ranges::all_of(occupants, [&](const auto& entry) { return std::ranges::includes(known, entry.second); });
}

void report_survivors(const std::vector<std::string>& cgroups, Duration waited) {
  const auto occupants = occupants_of(cgroups);
  const std::scoped_lock lock(reported().mutex);
  std::set<pid_t>& known = reported().pids;
  for (const auto& [cgroup, pids] : occupants) {
    if (std::ranges::includes(known, pids)) continue;
    known.insert(pids.begin(), pids.end());
    sd::log(sd::Level::warning,
            text("cannot remove {}: {} after SIGKILL it still holds process {}; look for a frozen cgroup, or a file "
                 "system or device that does not answer",
                 cgroup, format_duration(waited), describe_processes(pids)));
  }
}

}  // namespace bulkhead::isolation
