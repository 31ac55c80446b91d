// A pool as configured: validated, with its CPUs placed and its defaults filled in.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/base/time.hpp"
#include "common/model/cpu_set.hpp"
#include "common/model/outcome.hpp"
#include "common/model/process.hpp"

namespace bulkhead {

constexpr unsigned kMostSlots = 100'000;
constexpr std::size_t kMostResources = 16;  // Of one pool.
constexpr std::uint64_t kLeastMemory = std::uint64_t{1} << 20U;
constexpr unsigned kLongestQueue = 10'000'000;

BULKHEAD_ENUM(Tier, critical, normal, sheddable)

// What a pool may do in a second to the disk under `path`.
struct DiskLimit {
  std::string path;
  std::optional<std::uint64_t> read;
  std::optional<std::uint64_t> write;
  std::optional<std::uint64_t> read_iops;
  std::optional<std::uint64_t> write_iops;

  bool operator==(const DiskLimit&) const = default;
  BULKHEAD_FIELDS(path, read, write, read_iops, write_iops)
};

// What the kernel enforces.
struct Limits {
  CpuSet cpus;
  bool dedicated = false;              // No other pool has these CPUs.
  std::optional<std::uint64_t> pids;   // Absent: 15% of the system's limit.
  std::optional<unsigned> cpu_quota;   // In percent of one CPU.
  std::optional<unsigned> cpu_weight;  // 1 to 10000, where 100 is the usual share.
  std::optional<std::uint64_t> memory;
  std::optional<std::uint64_t> job_memory;
  // Other pools' CPUs that it may use while they are idle. With this, even if it is empty, the pool gives way to every
  // pool without it, on all CPUs: the kernel has one rank for a cgroup.
  std::optional<CpuSet> borrow;
  std::vector<DiskLimit> io_max;

  [[nodiscard]] CpuSet reach() const { return borrow ? cpus | *borrow : cpus; }
  [[nodiscard]] bool limit_memory() const { return memory || job_memory; }
  [[nodiscard]] std::string describe_memory() const;  // "memory 2G and job_memory 500M"
  [[nodiscard]] std::string describe_io() const;      // "io_max /srv (read 50M, write_iops 500)"

  bool operator==(const Limits&) const = default;
  BULKHEAD_FIELDS(cpus, dedicated, pids, cpu_quota, cpu_weight, memory, job_memory, borrow, io_max)
};

struct AllowList {
  std::vector<Uid> users;
  std::vector<Gid> groups;

  [[nodiscard]] bool admits(const Identity& who) const {
    const auto listed = [this](Gid group) { return std::ranges::count(groups, group) > 0; };
    return std::ranges::count(users, who.uid) > 0 || listed(who.gid) || std::ranges::any_of(who.groups, listed);
  }

  BULKHEAD_FIELDS(users, groups)
};

struct BreakerSpec {
  unsigned failure_rate = 50;  // In percent.
  unsigned min_jobs = 10;
  Duration window = 60s;
  Duration open_for = 30s;
  unsigned probes = 1;
  std::vector<int> ignore{64, 65, 66};  // sysexits.h: bad usage, bad data and no input.

  bool operator==(const BreakerSpec&) const = default;
  BULKHEAD_FIELDS(failure_rate, min_jobs, window, open_for, probes, ignore)
};

struct FallbackSpec {
  Words command;
  std::vector<Outcome> when{Outcome::rejected, Outcome::expired, Outcome::timed_out};
  unsigned concurrency = 4;
  Duration timeout = 10s;

  static bool can_cover(Outcome outcome) {
    return is_failure(outcome) || outcome == Outcome::rejected || outcome == Outcome::expired;
  }

  [[nodiscard]] bool covers(Outcome outcome) const { return std::ranges::count(when, outcome) > 0; }

  // Whether it can follow a job that has already read input and written output.
  [[nodiscard]] bool follows_a_start() const { return std::ranges::any_of(when, is_failure); }

  BULKHEAD_FIELDS(command, when, concurrency, timeout)
};

struct WorkerSpec {
  Words command;
  Identity identity;  // That of `user`, or else of the daemon.
  std::string user;
  std::string home;
  unsigned min = 0;
  Duration idle_timeout = 30min;
  std::optional<std::uint64_t> max_calls;

  BULKHEAD_FIELDS(command, identity, user, home, min, idle_timeout, max_calls)
};

// Things of which each serves one job at a time, such as GPUs.
struct ResourceSpec {
  std::string name;
  std::vector<std::string> items;
  std::string env;  // A further variable that tells a job its items, unless it is empty.

  bool operator==(const ResourceSpec&) const = default;
  BULKHEAD_FIELDS(name, items, env)
};

struct PoolSpec {
  std::string name;
  Limits limits;
  unsigned concurrency = 1;
  unsigned queue = 1000;
  std::optional<Duration> timeout;
  std::optional<Duration> queue_timeout;
  bool waits_are_unbounded = false;  // It says `queue_timeout: none`, so calls and leases get no default either.
  Duration kill_grace = 5s;
  LeftoverRule leftovers = LeftoverRule::wait;
  Duration linger = 1min;
  Duration alert_after = 30s;
  std::optional<AllowList> allow;
  Tier tier = Tier::normal;
  bool setuid = false;
  bool spawn_for_sandboxes = false;
  std::optional<BreakerSpec> breaker;
  std::optional<FallbackSpec> fallback;
  std::optional<WorkerSpec> worker;
  std::vector<ResourceSpec> resources;
  std::uint64_t host_memory = INT64_MAX;

  [[nodiscard]] std::uint64_t claimable_memory() const { return limits.memory.value_or(host_memory); }
  [[nodiscard]] const ResourceSpec* find_resource(std::string_view resource) const;
  [[nodiscard]] bool falls_back_on(Outcome outcome) const { return fallback && fallback->covers(outcome); }

  BULKHEAD_FIELDS(name, limits, concurrency, queue, timeout, queue_timeout, waits_are_unbounded, kill_grace, leftovers,
                  linger, alert_after, allow, tier, setuid, spawn_for_sandboxes, breaker, fallback, worker, resources)
};

// `retiring` is a pool that left the configuration and finishes its jobs.
BULKHEAD_ENUM(PoolState, active, paused, draining, degraded, retiring)
BULKHEAD_ENUM(Circuit, closed, open, half_open)

// What an operator has changed at run time.
struct PoolControl {
  PoolState state = PoolState::active;
  std::optional<unsigned> concurrency;
  std::optional<unsigned> queue;
};

}  // namespace bulkhead
