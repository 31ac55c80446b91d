// bulkhead-spawner: forks for the keeper, until the keeper closes its socket. plan.hpp says why.
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "common/os/wakeup_latency.hpp"
#include "keeper/spawner/child.hpp"

namespace bulkhead::spawner {
namespace {

// Both return as the system call does: a pid, 0 in the child, or the negative of an errno.
//
// glibc has no clone3. A child that shares the stack must not return from a function, since its next call would
// overwrite the address to which its parent returns. Sanitizers would keep its marks on the stack too.
#if defined(__x86_64__) && !defined(BULKHEAD_SANITIZED)
constexpr int kShareMemory = CLONE_VM;

[[gnu::always_inline]] inline long clone3(clone_args& arguments) {
  long result = SYS_clone3;
  asm volatile("syscall" : "+a"(result) : "D"(&arguments), "S"(sizeof arguments) : "rcx", "r11", "memory");
  return result;
}
#else
constexpr int kShareMemory = 0;

long clone3(clone_args& arguments) {
  const long result = ::syscall(SYS_clone3, &arguments, sizeof arguments);
  return result < 0 ? -errno : result;
}
#endif

// Returns 0 or an errno.
int make_child(Request& request, bool is_in_pool, Board& board) {
  const int leaf = request.fds[kLeaf];
  const bool will_exec = request.plan.argument_count > 0;
  const std::uint64_t flags = CLONE_PARENT | CLONE_PARENT_SETTID | (will_exec ? CLONE_VFORK : 0);
  const std::uint64_t sharing = will_exec && !request.needs_mappings() ? kShareMemory : 0;
  clone_args arguments{.flags = flags | sharing | (leaf >= 0 ? CLONE_INTO_CGROUP : 0),
                       .parent_tid = reinterpret_cast<std::uintptr_t>(&board.last_child),
                       .cgroup = leaf >= 0 ? static_cast<std::uint64_t>(leaf) : 0};
  request.fds[kLeaf] = -1;
  const long cloned = clone3(arguments);
  if (cloned == 0) become_job(request, is_in_pool);
  request.fds[kLeaf] = leaf;
  if (cloned != -ENOSYS) return cloned < 0 ? static_cast<int>(-cloned) : 0;

  // Docker's default profile and RestrictNamespaces= forbid clone3. The child can join instead.
  const long forked = ::syscall(SYS_clone, flags, 0, &board.last_child, 0, 0);
  if (forked == 0) become_job(request, is_in_pool);
  return forked < 0 ? errno : 0;
}

// Returns the size of the message, or 0 at the end. If descriptors are missing, `error` says why.
std::size_t receive(Request& request, int& error) {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostPassed * sizeof(int))> control{};
  std::array parts{iovec{&request.plan, sizeof request.plan}, iovec{request.text.data(), request.text.size()}};
  msghdr header{
      .msg_iov = parts.data(), .msg_iovlen = parts.size(), .msg_control = &control, .msg_controllen = sizeof control};
  const ssize_t size = ::recvmsg(kRequests, &header, MSG_CMSG_CLOEXEC);
  if (size <= 0) return 0;
  std::array<int, kMostPassed> passed{};
  passed.fill(-1);
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header)) {
    std::memcpy(passed.data(), CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
  }
  for (unsigned kind = 0, next = 0; kind < kMostPassed; ++kind) {
    request.fds[kind] = (request.plan.passed >> kind & 1U) != 0 ? passed[next++] : -1;
  }
  error = (header.msg_flags & MSG_CTRUNC) != 0 ? EMFILE : 0;
  return size;
}

// When a v1 cpuset loses its last CPU, the kernel moves its members to its parent, which shows in their affinity.
class Residence {
 public:
  bool ensure(Request& request) {
    if (is_in_pool_ && std::memcmp(affinity().data(), cpus_.data(), sizeof cpus_) == 0) return true;
    is_in_pool_ = enter_pool(request);
    cpus_ = affinity();
    return is_in_pool_;
  }

 private:
  using Cpus = decltype(Plan::cpus);

  static Cpus affinity() {
    Cpus cpus{};
    ::sched_getaffinity(0, sizeof cpus, cpus.data());
    return cpus;
  }

  bool is_in_pool_ = false;
  Cpus cpus_{};
};

// A file writer, which never execs, must not have the mapping: the keeper signals whichever pid it finds there.
Board* map_board() {
  void* page = ::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, kBoard, 0);
  ::close(kBoard);
  return page != MAP_FAILED && ::madvise(page, sizeof(Board), MADV_DONTFORK) == 0 ? static_cast<Board*>(page) : nullptr;
}

int serve() {
  if (::fcntl(kReports, F_SETFD, FD_CLOEXEC) != 0) return 1;  // It was not the keeper that started us.
  Board* board = map_board();
  if (board == nullptr) return 1;
  os::lower_wakeup_latency();
  static constinit Request request{};
  Residence residence;
  int error = 0;
  while (const std::size_t size = receive(request, error)) {
    if (error == 0) error = make_child(request, residence.ensure(request), *board);
    ::close_range(kReports + 1, ~0U, 0);
    ::explicit_bzero(request.text.data(), size - sizeof(Plan));  // The next child may be another user's.
    ++board->requests_done;
    if ((error != 0 || request.plan.wants_answer) && ::write(kRequests, &error, sizeof error) < 0) break;
  }
  return 0;
}

}  // namespace
}  // namespace bulkhead::spawner

int main() { return bulkhead::spawner::serve(); }
