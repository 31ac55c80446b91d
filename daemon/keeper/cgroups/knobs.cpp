#include "keeper/cgroups/knobs.hpp"

#include <unistd.h>

#include "common/base/text.hpp"
#include "common/os/file.hpp"
#include "keeper/cgroups/cgroup.hpp"
#include "keeper/cgroups/disks.hpp"

namespace bulkhead::isolation {
namespace {

constexpr unsigned kQuotaPeriod = 100'000;  // Microseconds; the kernel's default.
constexpr unsigned kUsualWeight = 100;
constexpr unsigned kUsualShares = 1024;
constexpr std::uint64_t kNoMemoryLimit = INT64_MAX;  // On v1.

struct Knob {
  const char* file;
  std::string value;
  bool may_be_absent = false;  // As where swap is not accounted.
};

std::uint64_t pids_of(const Limits& limits) {
  static const std::uint64_t kSystemLimit = std::min(read_number("/proc/sys/kernel/pid_max").value_or(32768),
                                                     read_number("/proc/sys/kernel/threads-max").value_or(UINT64_MAX));
  return limits.pids.value_or(kSystemLimit * 15 / 100);
}

std::vector<Knob> cpu_knobs(const Limits& limits, bool v2) {
  const unsigned weight = limits.cpu_weight.value_or(kUsualWeight);
  const std::string quota = text("{}", std::uint64_t{limits.cpu_quota.value_or(0)} * kQuotaPeriod / 100);
  std::vector<Knob> knobs{{"cpu.idle", limits.borrow ? "1" : "0", !limits.borrow}};
  if (v2) {
    knobs.push_back({"cpu.max", text("{} {}", limits.cpu_quota ? quota : "max", kQuotaPeriod)});
  } else {
    knobs.push_back({"cpu.cfs_period_us", text("{}", kQuotaPeriod)});
    knobs.push_back({"cpu.cfs_quota_us", limits.cpu_quota ? quota : "-1"});
  }
  if (limits.borrow) return knobs;  // An idle group refuses a weight.
  knobs.push_back(v2 ? Knob{"cpu.weight", text("{}", weight)}
                     : Knob{"cpu.shares", text("{}", weight * kUsualShares / kUsualWeight)});
  return knobs;
}

// A CPU that is offline is its owner's loss, and must not cost a borrower its cpuset.
CpuSet cpuset_of(const Limits& limits) {
  return limits.borrow ? limits.cpus | (*limits.borrow & online_cpus()) : limits.cpus;
}

std::uint64_t in_whole_pages(std::uint64_t size) { return size - size % ::sysconf(_SC_PAGESIZE); }

// Swap is limited too, or work past its memory would slow the whole host's disk instead of dying.
std::vector<Knob> memory_knobs(std::optional<std::uint64_t> bytes, bool v2) {
  const auto whole_pages = [](std::uint64_t size) { return text("{}", in_whole_pages(size)); };
  if (v2) return {{"memory.max", bytes ? whole_pages(*bytes) : "max"}, {"memory.swap.max", bytes ? "0" : "max", true}};
  // The limit with swap may never be below the other, so it is lifted first.
  const std::string limit = whole_pages(bytes.value_or(kNoMemoryLimit));
  return {{"memory.memsw.limit_in_bytes", whole_pages(kNoMemoryLimit), true},
          {"memory.limit_in_bytes", limit},
          {"memory.memsw.limit_in_bytes", limit, true}};
}

std::vector<Knob> knobs_of(const Cgroup& group, Controller controller, const Limits& limits) {
  switch (controller) {
    case Controller::cpuset:
      if (group.v2) return {{"cpuset.cpus", cpuset_of(limits).to_string()}};
      return {{"cpuset.mems", read_knob(os::parent_of(group.path()) + "/cpuset.mems")},
              {"cpuset.cpus", cpuset_of(limits).to_string()}};
    case Controller::cpu: return cpu_knobs(limits, group.v2);
    case Controller::pids: return {{"pids.max", text("{}", pids_of(limits))}};
    case Controller::memory: return memory_knobs(limits.memory, group.v2);
    case Controller::io: break;
  }
  return {};
}

Granted<> set(const Cgroup& group, Controller controller, const Knob& knob) {
  const std::string path = group.file(knob.file);
  if (read_knob(path) == knob.value || (knob.may_be_absent && !os::exists(path))) return {};
  if (const auto written = write_limit(group, controller, knob.file, knob.value); !written) {
    return deny(text("the kernel refused {} in {}: {}", knob.value, path, written.error().message),
                "check the limits of the cgroups above it");
  }
  if (const std::string held = read_knob(path); held != knob.value) {
    return fail("{} holds {} after {} was written", path, in_quotes(held), knob.value);
  }
  return {};
}

}  // namespace

std::string describe_request(Controller controller, const Limits& limits) {
  switch (controller) {
    case Controller::cpuset: return "cpus " + limits.cpus.to_string();
    case Controller::pids: return text("pids {}", pids_of(limits));
    case Controller::cpu:
      return text(
          "{}{}", limits.cpu_quota ? text("cpu_quota {}% and ", *limits.cpu_quota) : "",
          limits.borrow ? "the lowest CPU weight" : text("cpu_weight {}", limits.cpu_weight.value_or(kUsualWeight)));
    case Controller::memory: return limits.describe_memory();
    case Controller::io: return limits.describe_io();
  }
  return {};
}

Granted<> enforce(const Cgroup& group, Controller controller, const Limits& limits) {
  if (controller == Controller::io) return limit_disks(group, limits.io_max);
  if (controller == Controller::cpu && limits.borrow && !os::exists(group.file("cpu.idle"))) {
    return deny("this kernel has no cpu.idle", "use Linux 5.15 or newer");
  }
  for (const Knob& knob : knobs_of(group, controller, limits)) TRY_GRANTED(set(group, controller, knob));
  if (controller != Controller::cpuset) return {};
  // A v2 cpuset accepts any CPUs, and gets all of its parent's if it can have none of them.
  if (const CpuSet granted = effective_cpus(group); granted != cpuset_of(limits)) {
    return deny(text("the kernel grants CPUs {} to {}", granted.to_string(), group.path()),
                "check that the others are online and allowed to the cgroups above it");
  }
  return {};
}

Granted<> inherit_cpuset(const Cgroup& parent, const Cgroup& child) {
  for (const char* file : {"cpuset.mems", "cpuset.cpus"}) {
    TRY_GRANTED(set(child, Controller::cpuset, {file, read_knob(parent.file(file))}));
  }
  return {};
}

CpuSet effective_cpus(const Cgroup& group) {
  return read_cpus(group.file(group.v2 ? "cpuset.cpus.effective" : "cpuset.effective_cpus"));
}

Result<> limit_slot_memory(const std::string& path, bool v2, std::optional<std::uint64_t> bytes) {
  if (v2) TRY(os::write_file(path + "/memory.oom.group", "1"));
  if (!bytes) return {};
  for (const Knob& knob : memory_knobs(bytes, v2)) {
    auto written = os::write_file(text("{}/{}", path, knob.file), knob.value);
    if (!written && !(knob.may_be_absent && written.error().number == ENOENT)) return written;
  }
  return {};
}

}  // namespace bulkhead::isolation
