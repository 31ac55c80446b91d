// The keeper's view of a pool: a named part of the cgroup tree with limits, and what the kernel says of it.
#pragma once

#include <string>
#include <vector>

#include "model/job.hpp"
#include "model/pool_spec.hpp"

namespace bulkhead {

struct CgroupSpec {
  std::string name;  // Of its cgroup: "pool-NAME", "fallback-NAME" or "hooks".
  Limits limits;
  std::optional<Tier> tier;  // Unless it is `normal`. Tiers need the kernel to report stalls.

  BULKHEAD_FIELDS(name, limits, tier)
};

inline std::string pool_compartment(const std::string& pool) { return "pool-" + pool; }
inline std::string fallback_compartment(const std::string& pool) { return "fallback-" + pool; }
constexpr const char* kHookCompartment = "hooks";

inline std::optional<std::string_view> pool_of_compartment(std::string_view name) {
  constexpr std::string_view kPrefix = "pool-";
  return name.starts_with(kPrefix) ? std::optional(name.substr(kPrefix.size())) : std::nullopt;
}

struct Layout {
  std::vector<CgroupSpec> compartments;
  bool required = true;  // Fail unless all of it can be enforced.
  bool reserve_cpus = false;
  CpuSet spare_cpus;

  BULKHEAD_FIELDS(compartments, required, reserve_cpus, spare_cpus)
};

// What the kernel granted to one compartment, as read back from it.
struct Grant {
  std::string compartment;
  std::vector<std::string> enforced;
  std::vector<std::string> missing;  // Each with its cause and cure.

  BULKHEAD_FIELDS(compartment, enforced, missing)
};

struct IsolationReport {
  std::string mechanism;  // "cgroup-v2", "hybrid" or "process-group".
  bool reserved = false;
  std::vector<Grant> grants;

  BULKHEAD_FIELDS(mechanism, reserved, grants)
};

// Something that a compartment was granted and has lost.
struct Withdrawal {
  std::string compartment;
  std::string cause;
  std::string cure;
  bool escapes = false;  // A job started now would run outside its CPUs.

  bool operator==(const Withdrawal&) const = default;
  BULKHEAD_FIELDS(compartment, cause, cure, escapes)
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

// A compartment's counters at one moment. Those that this host does not keep are absent.
struct Sample {
  std::string compartment;
  std::optional<Duration> cpu;
  std::optional<Duration> throttled;
  std::optional<std::uint64_t> memory;
  std::optional<Stall> cpu_stall;
  std::optional<Stall> memory_stall;
  std::optional<Stall> io_stall;
  std::vector<JobSample> jobs;  // Of its oldest jobs only.

  BULKHEAD_FIELDS(compartment, cpu, throttled, memory, cpu_stall, memory_stall, io_stall, jobs)
};

}  // namespace bulkhead
