#include "keeper/cgroups/cgroup.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"
#include "common/os/procfs.hpp"
#include "keeper/cgroups/survivors.hpp"

namespace bulkhead::isolation {
namespace {

constexpr Duration kUsualDeath = 100ms;
constexpr Duration kSlowestDeath = 5s;

// Only leaves get cgroup.kill. A pool's cgroup is used again if a process survives in it, and some kernels kill every
// later child of a cgroup that was once killed.
void kill_members(const std::string& cgroup) {
  for (const std::string& part : subtree_of(cgroup)) {
    const bool is_leaf = os::list_folder(part, os::Entries::folders).empty();
    if (is_leaf && os::write_file(part + "/cgroup.kill", "1")) continue;
    // v1 has no such file.
    for (const pid_t member : direct_members_of(part)) {
      os::signal_process(member, std::array{SIGKILL},
                         [&] { return std::ranges::count(direct_members_of(part), member) > 0; });
    }
  }
}

// Returns those that are still busy.
std::vector<std::string> purge_until(Instant deadline, std::vector<std::string> cgroups) {
  while (true) {
    std::erase_if(cgroups, [](const std::string& cgroup) { return remove_cgroup(cgroup) || errno != EBUSY; });
    for (const std::string& cgroup : cgroups) kill_members(cgroup);
    if (cgroups.empty() || clock_now() > deadline) return cgroups;
    std::this_thread::sleep_for(2ms);
  }
}

}  // namespace

std::string read_knob(const std::string& path) { return std::string(trim(os::read_file(path).value_or(""))); }

std::optional<std::uint64_t> read_number(const std::string& path) {
  return parse_integer<std::uint64_t>(read_knob(path));
}

std::optional<std::uint64_t> read_keyed(const std::string& path, std::string_view key) {
  return keyed_number(read_knob(path), key);
}

std::optional<Duration> read_cpu_time(const std::string& cgroup) {
  return cpu_time_in(read_knob(cgroup + "/cpu.stat"));
}

std::optional<Duration> cpu_time_in(std::string_view cpu_stat) {
  const auto microseconds = keyed_number(cpu_stat, "usage_usec");
  return microseconds ? std::optional(Duration(*microseconds)) : std::nullopt;
}

std::optional<Stall> read_stall(const std::string& path) {
  const std::string contents = read_knob(path);
  if (contents.empty()) return std::nullopt;
  Stall stall;
  for (const std::string_view line : split(contents, '\n')) {
    const Duration total(parse_integer(line.substr(line.rfind('=') + 1)).value_or(0));
    (line.starts_with("some") ? stall.some : stall.full) = total;
  }
  return stall;
}

CpuSet read_cpus(const std::string& path) { return CpuSet::parse(read_knob(path)).value_or(CpuSet()); }

CpuSet online_cpus() { return read_cpus("/sys/devices/system/cpu/online"); }

std::vector<std::string> subtree_of(const std::string& cgroup) {
  std::vector<std::string> subtree;
  for (const std::string& child : os::list_folder(cgroup, os::Entries::folders)) {
    const std::vector<std::string> below = subtree_of(text("{}/{}", cgroup, child));
    subtree.insert(subtree.end(), below.begin(), below.end());
  }
  subtree.push_back(cgroup);
  return subtree;
}

std::vector<pid_t> direct_members_of(const std::string& cgroup) {
  std::vector<pid_t> members;
  const std::string listed = read_knob(cgroup + "/cgroup.procs");
  for (const std::string_view line : split(listed, '\n')) {
    // One outside our pid namespace is listed as 0, which would mean our own group to kill().
    if (const auto pid = parse_integer<pid_t>(line); pid > 0) members.push_back(*pid);
  }
  return members;
}

std::vector<pid_t> members_of(const std::string& cgroup) {
  std::vector<pid_t> members;
  for (const std::string& part : subtree_of(cgroup)) {
    const std::vector<pid_t> direct = direct_members_of(part);
    members.insert(members.end(), direct.begin(), direct.end());
  }
  return members;
}

Result<> withdraw_controllers(const std::string& cgroup) {
  // The kernel refuses to withdraw a controller that a child still hands on.
  for (const std::string& part : subtree_of(cgroup)) {
    const std::string path = part + "/cgroup.subtree_control";
    const std::string controllers = read_knob(path);
    if (!controllers.empty()) TRY(os::write_file(path, "-" + join(split(controllers, ' '), " -")));
  }
  return {};
}

bool remove_cgroup(const std::string& cgroup) {
  if (::rmdir(cgroup.c_str()) == 0 || errno == ENOENT) return true;
  for (const std::string& child : os::list_folder(cgroup, os::Entries::folders)) {
    remove_cgroup(text("{}/{}", cgroup, child));
  }
  return ::rmdir(cgroup.c_str()) == 0;
}

void purge_cgroups(const std::vector<std::string>& cgroups) {
  const Instant start = clock_now();
  std::vector<std::string> busy = purge_until(start + kUsualDeath, cgroups);
  if (busy.empty() || hold_only_known_survivors(busy)) return;
  busy = purge_until(start + kSlowestDeath, busy);
  if (!busy.empty()) report_survivors(busy, kSlowestDeath);
}

void purge_cgroup(const std::string& cgroup) { purge_cgroups({cgroup}); }

}  // namespace bulkhead::isolation
