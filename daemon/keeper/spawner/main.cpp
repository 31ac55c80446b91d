// bulkhead-spawner: forks for the keeper, until the keeper closes its socket. plan.hpp says why.
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "keeper/spawner/child.hpp"
#include "keeper/spawner/plan.hpp"
#include "os/wakeup_latency.hpp"

namespace bulkhead::spawner {
namespace {

// Returns the child's pid, or a negative errno.
pid_t fork_into(int cgroup, int socket) {
  clone_args arguments{.flags = CLONE_PARENT | CLONE_INTO_CGROUP, .cgroup = static_cast<std::uint64_t>(cgroup)};
  long pid = cgroup < 0 ? -1 : ::syscall(SYS_clone3, &arguments, sizeof arguments);
  if (pid == 0) become_job(socket, -1);
  // Docker's default profile and RestrictNamespaces= forbid clone3. The child can join instead.
  if (cgroup < 0 || (pid < 0 && errno == ENOSYS)) pid = ::syscall(SYS_clone, CLONE_PARENT, 0, 0, 0, 0);
  if (pid == 0) become_job(socket, cgroup);
  return pid < 0 ? -errno : static_cast<pid_t>(pid);
}

int serve() {
  if (::fcntl(kReports, F_SETFD, FD_CLOEXEC) != 0) return 1;  // It was not the keeper that started us.
  os::lower_wakeup_latency();
  while (true) {
    std::array<char, 1> request{};
    std::array fds{-1, -1};
    if (receive(kRequests, request, fds) <= 0) return 0;
    const pid_t answer = fork_into(fds[1], fds[0]);
    for (const int fd : fds) ::close(fd);
    if (::write(kRequests, &answer, sizeof answer) < 0) return 0;
  }
}

}  // namespace
}  // namespace bulkhead::spawner

int main() { return bulkhead::spawner::serve(); }
