#include "keeper/in_place/move_in.hpp"

#include <linux/capability.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <thread>

#include "common/base/text.hpp"
#include "common/os/confinement.hpp"
#include "common/os/file.hpp"
#include "common/os/process.hpp"
#include "common/os/socket.hpp"
#include "common/systemd/manager.hpp"

namespace bulkhead::isolation {
namespace {

Result<os::ProcessStatus> identify(const Applicant& applicant) {
  const auto maker = os::peer_of(applicant.socket.get());
  const auto status = maker && maker->pid > 0 ? os::status_of(maker->pid) : std::nullopt;
  const bool fits = status && status->parent == applicant.client && os::user_of(status->pid) == applicant.user &&
                    os::threads_of(status->pid).size() == 1;
  // Last, since it shows that the number has been this process's all along.
  if (fits && os::pid_of(applicant.pidfd.get()) == status->pid) return *status;
  return fail("its process is gone, or is not a waiting child of its client");
}

std::string name_if_lacking(int capability, std::string_view name) {
  return os::has_capability(::getpid(), capability) ? "" : text(", since the keeper lacks the capability {}", name);
}

// A user may not take a process out of another unit, such as a login session, but their service manager may.
Result<> join_tracking_cgroup(const JobCgroup& slot, pid_t process) {
  auto joined = os::write_file(*slot.path() + "/cgroup.procs", text("{}", process));
  if (joined || joined.error().number != EACCES || !sd::host_runs_systemd()) return joined;
  const std::string unit = os::parent_of(os::parent_of(os::parent_of(slot.name())));
  return sd::attach_to_unit(unit.substr(unit.rfind('/') + 1), slot.name().substr(unit.size()), process);
}

// No cgroup limits a real-time class, so the process must neither be in one nor be able to enter one.
Result<> forbid_real_time(pid_t process) {
  const rlimit no_priority{};
  if (TRY(os::limits_of(process))[RLIMIT_RTPRIO].rlim_max > 0 &&
      ::prlimit(process, RLIMIT_RTPRIO, &no_priority, nullptr) != 0) {
    return fail_errno("cannot lower its `ulimit -r`, for which the keeper needs CAP_SYS_RESOURCE");
  }
  const sched_param none{};
  const int policy = ::sched_getscheduler(process) & ~SCHED_RESET_ON_FORK;
  if (policy != os::modest_policy_of(process) && ::sched_setscheduler(process, SCHED_OTHER, &none) != 0) {
    return fail_errno("cannot take it out of its real-time class");
  }
  return {};
}

Result<> confine(pid_t process, const PoolCgroup& pool_cgroup, const JobCgroup& slot) {
  TRY(forbid_real_time(process));
  if (slot.path()) TRY(join_tracking_cgroup(slot, process));
  const std::string number = text("{}", process);
  const auto own_memory = slot.legacy_memory();
  if (own_memory) TRY(os::write_file(*own_memory + "/tasks", number));
  for (const Controller controller : kValues<Controller>) {
    const os::Fd& tasks = pool_cgroup.tasks[controller];
    if (tasks && !(controller == Controller::memory && own_memory)) TRY(os::write_all(tasks.get(), number));
  }
  // So that it follows its cpuset through a reload. Widening is safe: the cpuset still caps it.
  const bool has_cpuset = pool_cgroup.groups[Controller::cpuset].has_value();
  const os::CpuMask cpus = has_cpuset ? os::CpuMask::everything() : os::CpuMask(pool_cgroup.spec.limits.cpus.numbers());
  if (cpus.apply(process) != 0)
    return fail_errno("cannot move it to its CPUs{}", name_if_lacking(CAP_SYS_NICE, "CAP_SYS_NICE"));
  return {};
}

// The kernel moves a process only by its number, which a stranger may get as soon as the client has reaped its child.
// A process that is traced cannot be reaped before its tracer lets go, which happens when this thread ends.
Result<os::ProcessStatus> hold_and_move(const Applicant& applicant, const PoolCgroup& pool_cgroup,
                                        const JobCgroup& slot) {
  const pid_t process = TRY(identify(applicant)).pid;
  // The keeper's own user could move any stranger that the keeper can.
  if (::ptrace(PTRACE_SEIZE, process, nullptr, nullptr) != 0 && applicant.user != ::geteuid()) {
    if (!os::has_capability(::getpid(), CAP_SYS_PTRACE)) {
      return fail(
          "to run another user's job in place, the keeper needs the capabilities CAP_SYS_PTRACE and "
          "CAP_SYS_NICE; give its container those, as with --cap-add");
    }
    return fail_errno("the keeper must trace its process for a moment, as no debugger or strace may meanwhile");
  }
  os::ProcessStatus status = TRY(identify(applicant));
  TRY(confine(process, pool_cgroup, slot));
  if (applicant.tag) KeeperTag::attach(process, *applicant.tag);
  return status;
}

}  // namespace

Result<os::ProcessStatus> move_in(const Applicant& applicant, const PoolCgroup& pool_cgroup, const JobCgroup& slot) {
  try {
    pid_t tracer = 0;
    auto status = std::async(std::launch::async, [&] {
                    tracer = ::gettid();
                    return hold_and_move(applicant, pool_cgroup, slot);
                  }).get();
    // A thread is joined a moment before the kernel ends its traces, and a setuid program that is executed under a
    // plain user's trace gains nothing. Only a thread that is gone traces no more.
    while (::tgkill(::getpid(), tracer, 0) == 0) std::this_thread::sleep_for(10us);
    return status;
  } catch (const std::system_error& error) {
    return fail("the keeper cannot make a thread: {}", error.what());
  }
}

}  // namespace bulkhead::isolation
