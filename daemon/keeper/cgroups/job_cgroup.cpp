#include "keeper/cgroups/job_cgroup.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"
#include "common/os/process.hpp"
#include "common/os/procfs.hpp"
#include "keeper/cgroups/cgroup.hpp"
#include "keeper/cgroups/knobs.hpp"

namespace bulkhead::isolation {
namespace {

constexpr std::string_view kPrefix = "slot-";

Result<std::string> make_leaf(const Cgroup& parent, std::uint64_t number) {
  std::string path = parent.file(text("{}{}", kPrefix, number));
  if (::mkdir(path.c_str(), 0755) != 0) return fail_errno("cannot make {}", path);
  return path;
}

}  // namespace

Result<JobCgroup> JobCgroup::make(const PoolCgroup& pool_cgroup, std::uint64_t number, bool own_memory) {
  JobCgroup slot;
  slot.number_ = number;
  slot.own_memory_ = own_memory;
  if (auto built = slot.build(pool_cgroup); !built) {
    slot.remove();
    return Failure(std::move(built.error()));
  }
  return slot;
}

keeper::saved::JobCgroup JobCgroup::save() const {
  return {.number = number_,
          .made = made_,
          .path = path_,
          .name = name_,
          .memory_path = memory_ ? std::optional(memory_->path) : std::nullopt,
          .memory_is_v2 = memory_ && memory_->v2,
          .own_memory = own_memory_,
          .own_limit = own_limit_,
          .own_limit_is_the_pools = own_limit_is_the_pools_,
          .inherited_total = inherited_.total,
          .inherited_shared = inherited_.shared,
          .inherited_peak = inherited_peak_,
          .cpu_time = cpu_time_,
          .mark = mark_};
}

JobCgroup JobCgroup::restore(const keeper::saved::JobCgroup& saved) {
  JobCgroup slot;
  slot.number_ = saved.number;
  slot.made_ = saved.made;
  slot.path_ = saved.path;
  slot.name_ = saved.name;
  if (saved.memory_path) slot.memory_ = MemoryGroup{*saved.memory_path, saved.memory_is_v2};
  slot.own_memory_ = saved.own_memory;
  slot.own_limit_ = saved.own_limit;
  slot.own_limit_is_the_pools_ = saved.own_limit_is_the_pools;
  slot.inherited_ = {.total = saved.inherited_total, .shared = saved.inherited_shared};
  slot.inherited_peak_ = saved.inherited_peak;
  slot.cpu_time_ = saved.cpu_time;
  slot.mark_ = saved.mark;
  return slot;
}

Result<> JobCgroup::build(const PoolCgroup& pool_cgroup) {
  if (pool_cgroup.tracking) {
    path_ = TRY(make_leaf(*pool_cgroup.tracking, number_));
    name_ = path_->substr(pool_cgroup.tracking->mount.size());
  }
  const auto& memory = pool_cgroup.groups[Controller::memory];
  if (!memory || (!memory->v2 && !own_memory_)) return {};
  memory_ = MemoryGroup{memory->v2 ? *path_ : TRY(make_leaf(*memory, number_)), memory->v2};
  own_limit_ = own_limit_in(pool_cgroup);
  own_limit_is_the_pools_ = own_limit_ != pool_cgroup.spec.limits.job_memory;
  return limit_slot_memory(memory_->path, memory_->v2, own_limit_);
}

// While a pool's lowered limit waits for older jobs to fit, it holds for each new one.
std::optional<std::uint64_t> JobCgroup::own_limit_in(const PoolCgroup& pool_cgroup) {
  const Limits& limits = pool_cgroup.spec.limits;
  return !limits.job_memory && pool_cgroup.memory_limit_waits ? limits.memory : limits.job_memory;
}

std::optional<std::string> JobCgroup::legacy_memory() const {
  return memory_ && !memory_->v2 ? std::optional(memory_->path) : std::nullopt;
}

Result<os::SharedFd> JobCgroup::open_folder() const {
  return files_ ? files_->folder : os::SharedFd(TRY(os::open_file(*path_, O_PATH | O_DIRECTORY)));
}

void JobCgroup::keep_files_open() {
  if (files_ || !path_) return;
  auto folder = open_folder();
  auto events = os::open_file(*path_ + "/cgroup.events", O_RDONLY);
  auto cpu_stat = os::open_file(*path_ + "/cpu.stat", O_RDONLY);
  if (!folder || !events || !cpu_stat) return;
  files_ = std::make_shared<const OpenFiles>(OpenFiles{std::move(*folder), std::move(*events), std::move(*cpu_stat)});
}

// Only its start, if the file is open.
Result<std::string> JobCgroup::read(const char* name, os::Fd OpenFiles::*open_file) const {
  std::array<char, 128> start{};
  const ssize_t size = files_ ? ::pread(((*files_).*open_file).get(), start.data(), start.size(), 0) : -1;
  return size > 0 ? std::string(start.data(), size) : os::read_file(text("{}/{}", *path_, name));
}

void JobCgroup::note_inherited_memory() {
  inherited_ = memory_->use();
  inherited_peak_ = memory_->peak().value_or(0);
}

bool JobCgroup::is_empty(pid_t leader) const {
  if (mark_) return false;  // Only a look at every process tells.
  if (!path_) return os::is_pid_unused(leader);
  const auto events = read("cgroup.events", &OpenFiles::events);
  return events ? events->starts_with("populated 0") : events.error().number == ENOENT;
}

// The kernel's peak cannot be reset, so it is the job's only if the job has raised it.
std::optional<std::uint64_t> JobCgroup::peak_memory() const {
  const auto peak = has_own_memory() ? memory_->peak() : std::nullopt;
  if (!peak || inherited_peak_ == 0) return peak;
  const bool has_displaced_inherited = own_limit_ && *peak >= *own_limit_;
  if (*peak <= inherited_peak_ || has_displaced_inherited) return std::nullopt;
  return *peak - inherited_.total;
}

std::uint64_t JobCgroup::shared_memory() const {
  const std::uint64_t shared = memory_ ? memory_->use().shared : 0;
  return shared - std::min(shared, inherited_.shared);
}

Limits JobCgroup::memory_limits() const {
  if (!memory_) return {};
  if (own_limit_is_the_pools_) return {.memory = own_limit_};
  return {.memory = memory_->parent().limit(), .job_memory = own_limit_};
}

std::optional<Duration> JobCgroup::take_cpu_time() {
  const auto total = path_ ? cpu_time_in(read("cpu.stat", &OpenFiles::cpu_stat).value_or("")) : std::nullopt;
  if (!total) return std::nullopt;
  return *total - std::exchange(cpu_time_, *total);
}

// Without cgroups, the leader's session stands in. Once that is empty, a stranger may begin one with the same number.
bool JobCgroup::holds(pid_t leader, pid_t process) const {
  if (mark_) return bears_mark(leader, process);
  if (!path_) return ::getsid(process) == leader && os::descends_from(process, ::getpid());
  return (unified_cgroup_of(process).value_or("") + '/').starts_with(name_ + '/');
}

bool JobCgroup::bears_mark(pid_t leader, pid_t process) const {
  auto status = os::status_of(process);
  if (!status || status->started < mark_->leader_started) return false;
  for (; status && status->started >= mark_->leader_started; status = os::status_of(status->parent)) {
    if (status->pid == leader && status->started == mark_->leader_started) return true;
  }
  const auto limits = os::limits_of(process);
  if (limits && (*limits)[RLIMIT_LOCKS].rlim_cur == mark_->lock_limit) return true;
  const std::string environment = '\0' + os::read_file(text("/proc/{}/environ", process)).value_or("");
  return environment.find('\0' + mark_->variable + '\0') != std::string::npos;
}

std::vector<pid_t> JobCgroup::members(pid_t leader) const {
  if (path_) return members_of(*path_);
  std::vector<pid_t> session = os::all_processes();
  std::erase_if(session, [&](pid_t process) { return !holds(leader, process); });
  return session;
}

void JobCgroup::signal_members(pid_t leader, std::span<const int> signals, std::optional<pid_t> except) const {
  for (const pid_t member : members(leader)) {
    if (::getpgid(member) != except) signal_member(leader, member, signals);
  }
}

void JobCgroup::signal_member(pid_t leader, pid_t member, std::span<const int> signals) const {
  os::signal_process(member, signals, [&] { return holds(leader, member); });
}

void JobCgroup::kill(pid_t leader) const {
  if (!path_ || !os::write_file(*path_ + "/cgroup.kill", "1")) signal_members(leader, std::array{SIGKILL});
}

void JobCgroup::remove() const {
  for (const auto& path : {path_, legacy_memory()}) {
    if (path) purge_cgroup(*path);
  }
}

std::vector<std::pair<std::uint64_t, std::string>> slots_in(const PoolCgroup& pool_cgroup) {
  const auto& memory = pool_cgroup.groups[Controller::memory];
  std::vector<std::pair<std::uint64_t, std::string>> slots;
  for (const auto& parent : {pool_cgroup.tracking, memory && !memory->v2 ? memory : std::nullopt}) {
    if (!parent) continue;
    for (const std::string& name : os::list_folder(parent->path(), os::Entries::folders)) {
      if (!name.starts_with(kPrefix)) continue;
      const auto number = parse_integer<std::uint64_t>(name.substr(kPrefix.size()));
      if (number) slots.emplace_back(*number, parent->file(name));
    }
  }
  return slots;
}

std::optional<std::uint64_t> slot_number_in(std::string_view name, std::string_view tree) {
  if (!name.starts_with(tree) || !name.substr(tree.size()).starts_with('/')) return std::nullopt;
  const auto parts = split(name.substr(tree.size()), '/');
  if (parts.size() < 2 || !parts[1].starts_with(kPrefix)) return std::nullopt;
  return parse_integer<std::uint64_t>(parts[1].substr(kPrefix.size()));
}

}  // namespace bulkhead::isolation
