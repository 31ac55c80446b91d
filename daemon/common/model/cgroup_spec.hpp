// The keeper's view of a pool: a named part of the cgroup tree with limits, and what the kernel says of it.
// These types travel in the keeper's messages, so the rules of common/protocol/keeper_protocol.hpp hold for their
// fields.
#pragma once

#include <string>
#include <vector>

#include "common/model/job.hpp"
#include "common/model/pool_spec.hpp"

namespace bulkhead {

struct CgroupSpec {
  std::string name;  // Of its cgroup: "pool-NAME", "fallback-NAME" or "hooks".
  Limits limits;
  std::optional<Tier> tier;     // Unless it is `normal`. Tiers need the kernel to report stalls.
  bool may_lack_disks = false;  // Its pool has left the configuration, so nobody can take a lost disk out of `io_max`.
  BULKHEAD_FIELDS(name, limits, tier, may_lack_disks)
};

inline std::string cgroup_of_pool(const std::string& pool) { return "pool-" + pool; }
inline std::string cgroup_of_fallback(const std::string& pool) { return "fallback-" + pool; }
constexpr const char* kHookCgroup = "hooks";

inline std::optional<std::string_view> pool_of_cgroup(std::string_view name) {
  constexpr std::string_view kPrefix = "pool-";
  return name.starts_with(kPrefix) ? std::optional(name.substr(kPrefix.size())) : std::nullopt;
}

struct Layout {
  std::vector<CgroupSpec> cgroups;
  bool required = true;  // Fail unless all of it can be enforced.
  bool reserve_cpus = false;
  CpuSet spare_cpus;
  BULKHEAD_FIELDS(BULKHEAD_AS(compartments) cgroups, required, reserve_cpus, spare_cpus)
};

// What a cgroup can ask of the kernel.
BULKHEAD_ENUM(Guarantee, unspecified, tree_kill, cpus, cpu_share, pids, memory, tier, reserve_cpus, borrow, io_max)

struct Provision {
  Guarantee guarantee = Guarantee::unspecified;
  std::string request;  // For people: "cpu_quota 150%".
  BULKHEAD_FIELDS(guarantee, request)
};

struct Shortfall {
  Guarantee guarantee = Guarantee::unspecified;
  std::string request;  // With what holds in its place.
  std::string cause;
  std::string cure;  // Empty if none is known.

  bool operator==(const Shortfall&) const = default;
  BULKHEAD_FIELDS(guarantee, request, cause, cure)
};

// "REQUEST: CAUSE; CURE".
std::string describe(const Shortfall& shortfall);

// What the kernel granted to one cgroup, as read back from it.
struct Grant {
  std::string cgroup;
  std::vector<Provision> provisions;
  std::vector<Shortfall> shortfalls;
  BULKHEAD_FIELDS(BULKHEAD_AS(compartment) cgroup, provisions, shortfalls)
};

enum class Mechanism { process_group, hybrid, cgroup_v2 };

constexpr std::array<std::string_view, 3> names_of(Mechanism /*any*/) {
  return {"process-group", "hybrid", "cgroup-v2"};
}

std::string describe(Mechanism mechanism);

struct IsolationReport {
  Mechanism mechanism = Mechanism::process_group;
  bool reserved = false;
  std::vector<Grant> grants;
  BULKHEAD_FIELDS(mechanism, reserved, grants)
};

// Something that a cgroup was granted and has lost.
struct Withdrawal {
  std::string cgroup;
  std::string cause;
  std::string cure;
  bool escapes = false;  // A job started now would run outside its CPUs.

  bool operator==(const Withdrawal&) const = default;
  BULKHEAD_FIELDS(BULKHEAD_AS(compartment) cgroup, cause, cure, escapes)
};

// Pressure stall information: time in which some, or all, of the tasks that had work could not do it.
struct Stall {
  Duration some{};
  Duration full{};
  BULKHEAD_FIELDS(some, full)
};

// The counters are those of the job's slot, which earlier jobs may have used.
struct JobSample {
  JobId job = 0;
  std::uint64_t slot = 0;
  Instant slot_made;
  Duration cpu{};
  std::optional<Duration> cpu_stall;
  BULKHEAD_FIELDS(job, slot, slot_made, cpu, cpu_stall)
};

// A cgroup's counters at one moment. Those that this host does not keep are absent.
struct Sample {
  std::string cgroup;
  std::optional<Duration> cpu;
  std::optional<Duration> throttled;
  std::optional<std::uint64_t> memory;
  std::optional<Stall> cpu_stall;
  std::optional<Stall> memory_stall;
  std::optional<Stall> io_stall;
  std::vector<JobSample> jobs;                      // Of its oldest jobs only.
  std::optional<std::uint64_t> reclaimable_memory;  // Where `memory` has a limit.
  BULKHEAD_FIELDS(BULKHEAD_AS(compartment) cgroup, cpu, throttled, memory, cpu_stall, memory_stall, io_stall, jobs,
                  reclaimable_memory)
};

}  // namespace bulkhead
