#include "isolation/slot.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "base/text.hpp"
#include "base/units.hpp"
#include "isolation/cgroup.hpp"
#include "isolation/knobs.hpp"
#include "os/file.hpp"

namespace bulkhead::isolation {
namespace {

constexpr std::string_view kPrefix = "slot-";

Result<std::string> make_leaf(const Cgroup& parent, std::uint64_t number) {
  std::string path = parent.file(text("{}{}", kPrefix, number));
  if (::mkdir(path.c_str(), 0755) != 0) return fail_errno("cannot make {}", path);
  return path;
}

}  // namespace

Result<Slot> Slot::make(const Site& site, std::uint64_t number, bool own_memory) {
  Slot slot;
  slot.number_ = number;
  slot.own_memory_ = own_memory;
  const auto build = [&]() -> Result<> {
    if (site.tracking) slot.path_ = TRY(make_leaf(*site.tracking, number));
    const auto& memory = site.groups[Controller::memory];
    if (!memory || (!memory->v2 && !own_memory)) return {};
    slot.memory_is_v2_ = memory->v2;
    slot.memory_ = memory->v2 ? slot.path_ : TRY(make_leaf(*memory, number));
    return limit_slot_memory(*slot.memory_, memory->v2, site.compartment.limits.job_memory);
  };
  if (auto built = build(); !built) {
    slot.remove();
    return Failure(std::move(built.error()));
  }
  return slot;
}

bool Slot::is_empty(pid_t leader) const {
  if (!path_) return ::kill(-leader, 0) != 0 && errno == ESRCH;
  const auto events = os::read_file(*path_ + "/cgroup.events");
  return events ? events->starts_with("populated 0") : events.error().number == ENOENT;
}

bool Slot::saw_oom_kill() const {
  return memory_ && read_keyed(*memory_ + (memory_is_v2_ ? "/memory.events" : "/memory.oom_control"), "oom_kill") > 0;
}

std::optional<std::uint64_t> Slot::peak_memory() const {
  if (!has_own_memory()) return std::nullopt;  // The peak cannot be reset, so it may be an earlier job's.
  return read_number(*memory_ + (memory_is_v2_ ? "/memory.peak" : "/memory.max_usage_in_bytes"));
}

Limits Slot::memory_limits() const {
  if (!memory_) return {};
  return {.memory = memory_limit_of(os::parent_of(*memory_), memory_is_v2_),
          .job_memory = memory_limit_of(*memory_, memory_is_v2_)};
}

std::optional<Duration> Slot::take_cpu_time() {
  const auto total = path_ ? read_cpu_time(*path_) : std::nullopt;
  if (!total) return std::nullopt;
  return *total - std::exchange(cpu_time_, *total);
}

std::vector<pid_t> Slot::members(pid_t leader) const {
  if (path_) return members_of(*path_);
  std::vector<pid_t> session;
  for (const std::string& name : os::list_folder("/proc", os::Entries::folders)) {
    if (const auto pid = parse_integer<pid_t>(name); pid && ::getsid(*pid) == leader) session.push_back(*pid);
  }
  return session;
}

void Slot::signal_strays(pid_t leader, std::initializer_list<int> signals) const {
  for (const pid_t member : members(leader)) {
    if (::getpgid(member) == leader) continue;
    for (const int signal : signals) ::kill(member, signal);
  }
}

void Slot::kill(pid_t leader) const {
  if (!path_ || !os::write_file(*path_ + "/cgroup.kill", "1")) signal_strays(leader, {SIGKILL});
}

void Slot::remove() const {
  for (const auto& path : {path_, legacy_memory()}) {
    if (path) purge_cgroup(*path);
  }
}

std::optional<std::uint64_t> slot_number_in(std::string_view name, std::string_view tree) {
  if (!name.starts_with(tree) || !name.substr(tree.size()).starts_with('/')) return std::nullopt;
  const auto parts = split(name.substr(tree.size()), '/');
  if (parts.size() < 2 || !parts[1].starts_with(kPrefix)) return std::nullopt;
  return parse_integer<std::uint64_t>(parts[1].substr(kPrefix.size()));
}

}  // namespace bulkhead::isolation
