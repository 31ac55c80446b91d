// bulkhead-spawner: forks for the keeper, until the keeper closes its socket. plan.hpp says why.
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "keeper/spawner/child.hpp"
#include "keeper/spawner/plan.hpp"
#include "os/wakeup_latency.hpp"

namespace bulkhead::spawner {
namespace {

constexpr int kCloneFlags = CLONE_PARENT | CLONE_PARENT_SETTID;

// Returns 0 or an errno.
int fork_into(int cgroup, int socket, void* last_child) {
  clone_args arguments{.flags = kCloneFlags | CLONE_INTO_CGROUP,
                       .parent_tid = reinterpret_cast<std::uintptr_t>(last_child),
                       .cgroup = static_cast<std::uint64_t>(cgroup)};
  long pid = cgroup < 0 ? -1 : ::syscall(SYS_clone3, &arguments, sizeof arguments);
  if (pid == 0) become_job(socket, -1);
  // Docker's default profile and RestrictNamespaces= forbid clone3. The child can join instead.
  if (cgroup < 0 || (pid < 0 && errno == ENOSYS)) pid = ::syscall(SYS_clone, kCloneFlags, 0, last_child, 0, 0);
  if (pid == 0) become_job(socket, cgroup);
  return pid < 0 ? errno : 0;
}

// No child gets the mapping, since the keeper signals whichever pid it finds there.
void* map_last_child() {
  void* page = ::mmap(nullptr, sizeof(pid_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, kLastChild, 0);
  ::close(kLastChild);
  return page != MAP_FAILED && ::madvise(page, sizeof(pid_t), MADV_DONTFORK) == 0 ? page : nullptr;
}

int serve() {
  if (::fcntl(kReports, F_SETFD, FD_CLOEXEC) != 0) return 1;  // It was not the keeper that started us.
  void* last_child = map_last_child();
  if (last_child == nullptr) return 1;
  os::lower_wakeup_latency();
  while (true) {
    std::array<char, 1> request{};
    std::array fds{-1, -1};
    if (receive(kRequests, request, fds) <= 0) return 0;
    const int answer = fork_into(fds[1], fds[0], last_child);
    for (const int fd : fds) ::close(fd);
    if (::write(kRequests, &answer, sizeof answer) < 0) return 0;
  }
}

}  // namespace
}  // namespace bulkhead::spawner

int main() { return bulkhead::spawner::serve(); }
