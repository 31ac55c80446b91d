#include "isolation/cgroup.hpp"

#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/file.hpp"

namespace bulkhead::isolation {

std::string read_knob(const std::string& path) { return std::string(trim(os::read_file(path).value_or(""))); }

std::optional<std::uint64_t> read_number(const std::string& path) {
  return parse_integer<std::uint64_t>(read_knob(path));
}

std::optional<std::uint64_t> read_keyed(const std::string& path, std::string_view key) {
  const std::string contents = read_knob(path);
  for (const std::string_view line : split(contents, '\n')) {
    const std::size_t space = line.find(' ');
    if (line.substr(0, space) == key) return parse_integer<std::uint64_t>(line.substr(space + 1));
  }
  return std::nullopt;
}

std::optional<Duration> read_cpu_time(const std::string& cgroup) {
  const auto microseconds = read_keyed(cgroup + "/cpu.stat", "usage_usec");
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

std::vector<pid_t> members_of(const std::string& cgroup) {
  std::vector<pid_t> members;
  const std::string listed = read_knob(cgroup + "/cgroup.procs");
  for (const std::string_view line : split(listed, '\n')) {
    // One outside our pid namespace is listed as 0, which would mean our own group to kill().
    if (const auto pid = parse_integer<pid_t>(line); pid > 0) members.push_back(*pid);
  }
  for (const std::string& child : os::list_folder(cgroup, os::Entries::folders)) {
    const std::vector<pid_t> below = members_of(text("{}/{}", cgroup, child));
    members.insert(members.end(), below.begin(), below.end());
  }
  return members;
}

bool remove_cgroup(const std::string& cgroup) {
  if (::rmdir(cgroup.c_str()) == 0 || errno == ENOENT) return true;
  for (const std::string& child : os::list_folder(cgroup, os::Entries::folders)) {
    remove_cgroup(text("{}/{}", cgroup, child));
  }
  return ::rmdir(cgroup.c_str()) == 0;
}

bool purge_cgroup(const std::string& cgroup) {
  for (const Instant deadline = clock_now() + 5s; !remove_cgroup(cgroup); std::this_thread::sleep_for(2ms)) {
    if (clock_now() > deadline || errno != EBUSY) return false;
    if (os::write_file(cgroup + "/cgroup.kill", "1")) continue;
    for (const pid_t member : members_of(cgroup)) ::kill(member, SIGKILL);  // v1 has no such file.
  }
  return true;
}

}  // namespace bulkhead::isolation
