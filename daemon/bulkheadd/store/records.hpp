// The records of schema 1: the blobs of the store, and the note that the keeper holds beside each launch.
//
// Every name here is on users' disks, and each default is what a record means that was written without the field. So a
// field or an enumerator may be added, but none may be renamed, removed or given another default.
#pragma once

#include <cstdint>
#include <string>

#include "common/base/fields.hpp"
#include "common/base/time.hpp"

namespace bulkhead::store::v1 {

BULKHEAD_ENUM(JobKind, run, submit, batch, call, lease)
BULKHEAD_ENUM(Outcome, succeeded, failed, timed_out, out_of_memory, cancelled, not_started, expired, skipped, lost,
              rejected)
BULKHEAD_ENUM(AlertKind, starvation, contention, pressure, saturation, circuit_open, isolation, worker, store)
BULKHEAD_ENUM(Tier, critical, normal, sheddable)
BULKHEAD_ENUM(LeftoverRule, wait, kill)
BULKHEAD_ENUM(PoolState, active, paused, draining, degraded, retiring)

// Jobs.

struct Use {
  std::string resource;
  unsigned count = 1;
  BULKHEAD_FIELDS(resource, count)
};

struct Claim {
  unsigned slots = 1;
  std::uint64_t memory = 0;
  std::vector<Use> uses;
  bool jobserver = false;
  BULKHEAD_FIELDS(slots, memory, uses, jobserver)
};

struct ResourceItem {
  std::string resource;
  std::string name;
  BULKHEAD_FIELDS(resource, name)
};

struct Holding {
  unsigned slots = 1;
  unsigned number = 0;
  std::vector<ResourceItem> items;
  std::optional<std::vector<ResourceItem>> inherited;
  BULKHEAD_FIELDS(slots, number, items, inherited)
};

struct Terms {
  std::optional<Duration> timeout;
  std::optional<Duration> queue_timeout;
  int priority = 0;
  unsigned retries = 0;
  std::vector<std::uint64_t> after;
  bool replayable = true;
  std::optional<unsigned> after_any;  // How many of `after`, before the last `after_failure`.
  std::optional<unsigned> after_failure;
  std::optional<Claim> claim;
  BULKHEAD_FIELDS(timeout, queue_timeout, priority, retries, after, replayable, after_any, after_failure, claim)
};

struct JobRecord {
  std::uint64_t id = 0;
  JobKind kind = JobKind::run;
  std::uint32_t user = 0;
  std::string pool;
  std::string command;
  std::string key;
  std::string user_name;
  std::uint64_t batch = 0;
  std::uint64_t parent = 0;
  Terms terms;
  WallTime submitted;
  bool logged = false;
  std::optional<std::uint64_t> fingerprint;
  BULKHEAD_FIELDS(id, kind, user, pool, command, key, user_name, batch, parent, terms, submitted, logged, fingerprint)
};

struct Ending {
  Outcome outcome = Outcome::lost;
  int status = 125;
  std::optional<int> signal;
  std::string reason;
  bool bad_program = false;
  BULKHEAD_FIELDS(outcome, status, signal, reason, bad_program)
};

struct Progress {
  unsigned attempts = 0;
  bool root = false;
  bool in_fallback = false;
  std::optional<Ending> previous;
  Duration waited{};
  std::optional<Holding> holding;
  std::optional<std::vector<std::string>> cuts;
  BULKHEAD_FIELDS(attempts, root, in_fallback, previous, waited, holding, cuts)
};

struct Leftovers {
  unsigned count = 0;
  std::string description;
  BULKHEAD_FIELDS(count, description)
};

struct Usage {
  std::optional<Duration> cpu;
  std::optional<std::uint64_t> peak_memory;
  std::uint64_t output_bytes = 0;
  std::uint64_t output_dropped = 0;
  std::vector<std::uint64_t> earlier_logs;
  std::optional<Leftovers> leftovers;
  std::optional<std::string> output_failure;
  BULKHEAD_FIELDS(cpu, peak_memory, output_bytes, output_dropped, earlier_logs, leftovers, output_failure)
};

struct JobResult {
  Ending ending;
  std::optional<Ending> fallback;
  unsigned attempts = 0;
  std::optional<WallTime> started;
  WallTime finished;
  Duration waited{};
  std::optional<Duration> ran;
  Usage usage;
  std::optional<std::vector<std::string>> cuts;
  BULKHEAD_FIELDS(ending, fallback, attempts, started, finished, waited, ran, usage, cuts)
};

// A row of `finished`.
struct FinishedJob {
  JobRecord record;
  JobResult result;
  BULKHEAD_FIELDS(record, result)
};

// A row of `pending`.
struct PendingJob {
  JobRecord record;
  Progress progress;
  std::optional<WallTime> started;
  std::optional<std::uint64_t> lineage;
  std::uint64_t boot = 0;
  Instant arrived;
  std::optional<Usage> usage;
  std::optional<Ending> stop;
  BULKHEAD_FIELDS(record, progress, started, lineage, boot, arrived, usage, stop)
};

struct Note {
  JobRecord record;
  Progress progress;
  std::optional<WallTime> started;
  std::string token;
  int client = 0;
  std::optional<Usage> usage;
  BULKHEAD_FIELDS(record, progress, started, token, client, usage)
};

// Launches.

struct Words {
  std::string joined;  // Each is followed by a NUL.
  BULKHEAD_FIELDS(joined)
};

struct Identity {
  std::uint32_t uid = 0;
  std::uint32_t gid = 0;
  std::vector<std::uint32_t> groups;
  BULKHEAD_FIELDS(uid, gid, groups)
};

struct ResourceLimit {
  std::uint64_t soft = 0;
  std::uint64_t hard = 0;
  BULKHEAD_FIELDS(soft, hard)
};

struct Deference {
  int policy = 0;
  int io_priority = 0;
  int oom_score = 0;
  BULKHEAD_FIELDS(policy, io_priority, oom_score)
};

struct ExecContext {
  Identity identity;
  std::string cwd = "/";
  Words env;
  unsigned umask = 022;
  int nice = 0;
  Deference deference;
  std::vector<ResourceLimit> limits;
  std::uint64_t ignored_signals = 0;
  std::optional<bool> may_gain_privileges;
  BULKHEAD_FIELDS(identity, cwd, env, umask, nice, deference, limits, ignored_signals, may_gain_privileges)
};

// A row of `launches`, which since schema 2 has only the folder of its surroundings, or of `contexts`, which has the
// rest.
struct Launch {
  Words argv;
  ExecContext surroundings;
  std::string output_file;
  std::string input;
  std::optional<bool> append_output;
  std::optional<std::string> watchdog;
  std::optional<LeftoverRule> leftovers;
  std::optional<std::uint64_t> rerun_of;
  std::optional<Words> variable_names;
  std::optional<bool> had_input;
  BULKHEAD_FIELDS(argv, surroundings, output_file, input, append_output, watchdog, leftovers, rerun_of, variable_names,
                  had_input)
};

// Alerts.

// A row of `alerts`.
struct AlertSpan {
  AlertKind kind = AlertKind::starvation;
  std::string pool;
  WallTime since;
  std::optional<WallTime> until;
  BULKHEAD_FIELDS(kind, pool, since, until)
};

// The setting `alerts`.
struct OpenAlerts {
  std::vector<AlertSpan> alerts;
  BULKHEAD_FIELDS(alerts)
};

// Pools.

struct CpuSet {
  std::vector<unsigned> cpus;
  BULKHEAD_FIELDS(cpus)
};

struct DiskLimit {
  std::string path;
  std::optional<std::uint64_t> read;
  std::optional<std::uint64_t> write;
  std::optional<std::uint64_t> read_iops;
  std::optional<std::uint64_t> write_iops;
  BULKHEAD_FIELDS(path, read, write, read_iops, write_iops)
};

struct Limits {
  CpuSet cpus;
  bool dedicated = false;
  std::optional<std::uint64_t> pids;
  std::optional<unsigned> cpu_quota;
  std::optional<unsigned> cpu_weight;
  std::optional<std::uint64_t> memory;
  std::optional<std::uint64_t> job_memory;
  std::optional<std::vector<DiskLimit>> io_max;
  BULKHEAD_FIELDS(cpus, dedicated, pids, cpu_quota, cpu_weight, memory, job_memory, io_max)
};

struct AllowList {
  std::vector<std::uint32_t> users;
  std::vector<std::uint32_t> groups;
  BULKHEAD_FIELDS(users, groups)
};

struct Breaker {
  unsigned failure_rate = 50;
  unsigned min_jobs = 10;
  Duration window = 60s;
  Duration open_for = 30s;
  unsigned probes = 1;
  BULKHEAD_FIELDS(failure_rate, min_jobs, window, open_for, probes)
};

struct Fallback {
  Words command;
  std::vector<Outcome> when{Outcome::rejected, Outcome::expired, Outcome::timed_out};
  unsigned concurrency = 4;
  Duration timeout = 10s;
  BULKHEAD_FIELDS(command, when, concurrency, timeout)
};

struct Worker {
  Words command;
  Identity identity;
  std::string user;
  std::string home;
  unsigned min = 0;
  Duration idle_timeout = 30min;
  std::optional<std::uint64_t> max_calls;
  BULKHEAD_FIELDS(command, identity, user, home, min, idle_timeout, max_calls)
};

struct Resource {
  std::string name;
  std::vector<std::string> items;
  std::string env;
  BULKHEAD_FIELDS(name, items, env)
};

struct PoolSpec {
  std::string name;
  Limits limits;
  unsigned concurrency = 1;
  unsigned queue = 1000;
  std::optional<Duration> timeout;
  std::optional<Duration> queue_timeout;
  Duration kill_grace = 5s;
  Duration linger = 1min;
  Duration alert_after = 30s;
  std::optional<AllowList> allow;
  Tier tier = Tier::normal;
  std::optional<Breaker> breaker;
  std::optional<Fallback> fallback;
  std::optional<Worker> worker;
  std::optional<bool> setuid;
  std::optional<std::vector<Resource>> resources;
  std::optional<LeftoverRule> leftovers;
  BULKHEAD_FIELDS(name, limits, concurrency, queue, timeout, queue_timeout, kill_grace, linger, alert_after, allow,
                  tier, breaker, fallback, worker, setuid, resources, leftovers)
};

struct PoolControl {
  PoolState state = PoolState::active;
  std::optional<unsigned> concurrency;
  std::optional<unsigned> queue;
  BULKHEAD_FIELDS(state, concurrency, queue)
};

struct SavedPool {
  PoolSpec spec;
  PoolControl control;
  BULKHEAD_FIELDS(spec, control)
};

// The setting `pools`.
struct SavedPools {
  std::vector<SavedPool> pools;
  BULKHEAD_FIELDS(pools)
};

}  // namespace bulkhead::store::v1
