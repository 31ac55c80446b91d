#include "common/os/process.hpp"

#include <linux/ioprio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <thread>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"

namespace bulkhead::os {

namespace {

// Pinning all our threads must not catch the one that is finding out which CPUs we may have.
std::mutex& own_affinity_mutex() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace

CpuMask::CpuMask(const std::vector<unsigned>& cpus) {
  for (const unsigned cpu : cpus) CPU_SET_S(cpu, sizeof sets_, sets_.data());
}

CpuMask CpuMask::everything() {
  CpuMask mask({});
  for (cpu_set_t& set : mask.sets_) std::fill(std::begin(set.__bits), std::end(set.__bits), ~0UL);
  return mask;
}

int CpuMask::apply(pid_t thread) const { return ::sched_setaffinity(thread, sizeof sets_, sets_.data()); }

CpuMask CpuMask::of_this_thread() {
  CpuMask mask({});
  ::sched_getaffinity(0, sizeof mask.sets_, mask.sets_.data());
  return mask;
}

std::vector<unsigned> CpuMask::cpus() const {
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < sizeof sets_ * 8; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof sets_, sets_.data())) cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<unsigned> permitted_cpus() {
  std::vector<unsigned> cpus;
  const std::lock_guard lock(own_affinity_mutex());
  // On a thread of its own, since setting a mask cannot be undone in full. The kernel cuts it down to the cpuset.
  std::thread([&] {
    static_cast<void>(CpuMask::everything().apply(0));
    cpus = CpuMask::of_this_thread().cpus();
  }).join();
  return cpus;
}

std::vector<unsigned> avoided_cpus() {
  std::vector<unsigned> avoided;
  std::ranges::set_difference(permitted_cpus(), CpuMask::of_this_thread().cpus(), std::back_inserter(avoided));
  return avoided;
}

void Pinning::keep_to(const std::vector<unsigned>& spare) const {
  std::vector<unsigned> both;
  std::ranges::set_intersection(spare, at_start_, std::back_inserter(both));
  const std::vector<unsigned>& others = spare.empty() ? at_start_ : spare;
  const std::lock_guard lock(own_affinity_mutex());
  pin_process(::getpid(), CpuMask(both.empty() ? others : both));
}

std::vector<pid_t> threads_of(pid_t process) {
  std::vector<pid_t> threads;
  for (const std::string& name : list_folder(text("/proc/{}/task", process), Entries::folders)) {
    if (const auto thread = parse_integer<pid_t>(name)) threads.push_back(*thread);
  }
  return threads;
}

void pin_process(pid_t process, const CpuMask& mask) {
  for (const pid_t thread : threads_of(process)) static_cast<void>(mask.apply(thread));  // It may have exited.
}

Result<std::vector<rlimit>> limits_of(pid_t process) {
  constexpr std::size_t kNameColumns = 26;
  const std::string table = TRY(read_file(text("/proc/{}/limits", process)));
  const auto value = [](std::string_view word) { return parse_integer<rlim_t>(word).value_or(RLIM_INFINITY); };
  std::vector<rlimit> limits;
  for (const std::string_view line : split(table, '\n')) {
    const auto words = split(line.substr(std::min(kNameColumns, line.size())), ' ');
    if (line.starts_with("Max") && words.size() >= 2) limits.push_back({value(words[0]), value(words[1])});
  }
  if (limits.size() < RLIM_NLIMITS) return fail("process {} has exited", process);
  limits.resize(RLIM_NLIMITS);
  return limits;
}

Result<int> nice_of(pid_t process) {
  errno = 0;
  const int nice = ::getpriority(PRIO_PROCESS, process);
  if (errno != 0) return fail_errno("cannot read the nice value of process {}", process);
  return nice;
}

int modest_policy_of(pid_t process) {
  const int policy = ::sched_getscheduler(process) & ~SCHED_RESET_ON_FORK;
  return policy == SCHED_BATCH || policy == SCHED_IDLE ? policy : SCHED_OTHER;
}

int io_priority_of(pid_t process) {
  return static_cast<int>(std::max(0L, ::syscall(SYS_ioprio_get, IOPRIO_WHO_PROCESS, process)));
}

int modest_io_priority_of(pid_t process) {
  const int priority = io_priority_of(process);
  const bool is_best_effort = priority >> IOPRIO_CLASS_SHIFT == IOPRIO_CLASS_BE;
  return is_best_effort || is_idle_io_priority(priority) ? priority : 0;
}

bool is_idle_io_priority(int priority) { return priority >> IOPRIO_CLASS_SHIFT == IOPRIO_CLASS_IDLE; }

int oom_score_of(pid_t process) {
  return parse_integer<int>(trim(read_file(text("/proc/{}/oom_score_adj", process)).value_or(""))).value_or(0);
}

std::vector<char*> exec_array(const Words& words) {
  std::vector<char*> pointers;
  for (const std::string_view word : words.split()) pointers.push_back(const_cast<char*>(word.data()));
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace bulkhead::os
