// Who a process runs as, and what it inherits.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"

namespace bulkhead {

using Uid = std::uint32_t;
using Gid = std::uint32_t;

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

// All that a job would inherit from its caller if it ran there, apart from file descriptors.
struct Surroundings {
  Identity identity;
  std::string cwd = "/";
  Words env;
  unsigned umask = 022;
  int nice = 0;
  std::vector<ResourceLimit> limits;  // By RLIMIT_ number; empty for the defaults.
  std::uint64_t ignored_signals = 0;  // Bit n - 1 stands for signal n.

  BULKHEAD_FIELDS(identity, cwd, env, umask, nice, limits, ignored_signals)
};

}  // namespace bulkhead
