#include "bulkheadd/rpc/caller.hpp"

#include <unistd.h>

#include "common/os/process.hpp"
#include "common/os/procfs.hpp"
#include "common/os/socket.hpp"

namespace bulkhead::server {
namespace {

// What the kernel gives its first process, or less. The keeper's own hard limits still cap them.
std::vector<ResourceLimit> modest_limits() {
  constexpr std::uint64_t kMebibyte = 1U << 20U;
  std::vector<ResourceLimit> limits(RLIM_NLIMITS, {RLIM_INFINITY, RLIM_INFINITY});
  limits[RLIMIT_NOFILE] = {1024, 4096};
  limits[RLIMIT_NPROC] = limits[RLIMIT_SIGPENDING] = {4096, 4096};
  limits[RLIMIT_STACK] = limits[RLIMIT_MEMLOCK] = {8 * kMebibyte, 8 * kMebibyte};
  limits[RLIMIT_MSGQUEUE] = {819'200, 819'200};
  limits[RLIMIT_CORE] = limits[RLIMIT_NICE] = limits[RLIMIT_RTPRIO] = {0, 0};
  return limits;
}

// /proc is read by pid, so the pidfd must show afterwards that the pid has been the caller's all along.
void read_process(Caller& caller, bool is_certain) {
  const pid_t pid = caller.process.original_pid();
  const auto limits = os::limits_of(pid);
  auto confinement = os::confinement_of(pid);
  const int nice = os::nice_of(pid).value_or(0);
  const Deference deference{os::modest_policy_of(pid), os::modest_io_priority_of(pid), os::oom_score_of(pid)};
  const bool is_the_users = os::user_of(pid) == caller.identity.uid;  // It may have changed its user since.
  if (!limits || caller.process.pid() == 0) return;
  if (is_certain || is_the_users) caller.confinement = std::move(confinement);
  if (!is_the_users) return;
  for (const rlimit& limit : *limits) caller.limits.push_back({limit.rlim_cur, limit.rlim_max});
  caller.nice = nice;
  caller.deference = deference;
}

}  // namespace

Result<Caller> identify_caller(int socket) {
  const os::Peer peer = TRY(os::peer_of(socket));
  std::vector<gid_t> groups = TRY(os::peer_groups(socket));
  auto [pidfd, is_certain] = os::peer_process(socket, peer);
  Caller caller{.identity = {peer.uid, peer.gid, std::move(groups)},
                .process = {peer.pid, std::move(pidfd)},
                .privileged = peer.uid == 0 || peer.uid == ::geteuid()};
  read_process(caller, is_certain);
  if (caller.limits.empty()) caller.limits = modest_limits();
  return caller;
}

}  // namespace bulkhead::server
