// Who a process runs as, and what it inherits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/bytes.hpp"

namespace bulkhead {

using Uid = std::uint32_t;
using Gid = std::uint32_t;

// The most that the kernel takes for arguments and environment, whatever the stack limit.
constexpr std::size_t kLongestCommandLine = std::size_t{6} << 20U;

inline Words minimal_environment(const std::string& user, const std::string& home) {
  return {"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8", "HOME=" + home,
          "USER=" + user, "LOGNAME=" + user};
}

// What happens to a job's other processes when its first exits.
BULKHEAD_ENUM(LeftoverRule, wait, kill)

struct Identity {
  Uid uid = 0;
  Gid gid = 0;
  std::vector<Gid> groups;

  bool operator==(const Identity&) const = default;
  BULKHEAD_FIELDS(uid, gid, groups)
};

struct ResourceLimit {
  std::uint64_t soft = 0;
  std::uint64_t hard = 0;

  BULKHEAD_FIELDS(soft, hard)
};

// How a process has asked the kernel to favour others. What would favour the process itself is never carried over.
struct Deference {
  int policy = 0;       // SCHED_OTHER, SCHED_BATCH or SCHED_IDLE.
  int io_priority = 0;  // As for ioprio_set; 0 follows the nice value.
  int oom_score = 0;

  BULKHEAD_FIELDS(policy, io_priority, oom_score)
};

// All that a job would inherit from its caller if it ran there, apart from file descriptors.
struct ExecContext {
  Identity identity;
  std::string cwd = "/";
  Words env;
  unsigned umask = 022;
  int nice = 0;
  Deference deference;
  std::vector<ResourceLimit> limits;  // By RLIMIT_ number; empty for the defaults.
  std::uint64_t ignored_signals = 0;  // Bit n - 1 stands for signal n.
  bool may_gain_privileges = false;   // The caller was without no_new_privs.

  BULKHEAD_FIELDS(identity, cwd, env, umask, nice, deference, limits, ignored_signals, may_gain_privileges)
};

}  // namespace bulkhead
