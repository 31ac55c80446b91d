// What the socket shows of jobs, pools and alerts. The client's --json prints the same.
#pragma once

#include "common/model/alert.hpp"
#include "common/model/cgroup_spec.hpp"
#include "common/model/job.hpp"
#include "common/model/pool_spec.hpp"

namespace bulkhead::api {

struct Use {
  static constexpr const char* kName = "Use";
  static constexpr const char* kAbout =
      "So many items of one of a pool's resources; 1 by default. A job that runs shows the items that it holds.";

  std::string resource;
  std::optional<unsigned> count;
  std::vector<std::string> items;

  BULKHEAD_FIELDS(resource, count, items)
};

struct Job {
  static constexpr const char* kName = "Job";
  static constexpr const char* kAbout =
      "exit_code is what `bulkhead run` would exit with, and reason says why if bulkhead decided it. A degraded job\n"
      "keeps its own outcome and has the fallback's exit_code. leftovers counts the processes that bulkhead ended "
      "after\n"
      "the first had exited, and note names them. Other users' jobs have no command, key, reason or note.\n"
      "Only the jobs of a cluster have a host.";

  JobId id = 0;
  std::string pool;
  JobState state = JobState::queued;
  JobKind kind = JobKind::run;
  std::string user;
  Uid uid = 0;
  std::optional<std::string> command;
  std::optional<std::string> key;
  std::optional<JobId> batch;
  std::optional<JobId> parent;
  int priority = 0;
  std::vector<JobId> after;
  std::vector<JobId> after_any;
  std::vector<JobId> after_failure;
  unsigned attempts = 0;
  std::optional<Outcome> outcome;
  std::optional<int> exit_code;
  std::optional<int> signal;
  std::optional<std::string> reason;
  std::optional<std::string> note;
  std::optional<unsigned> leftovers;
  bool degraded = false;
  bool stopped = false;  // By its caller, as with Ctrl-Z.
  WallTime submitted_at;
  std::optional<WallTime> started_at;
  std::optional<WallTime> finished_at;
  Duration wait_seconds{};
  std::optional<Duration> run_seconds;
  std::optional<Duration> cpu_seconds;
  std::optional<std::uint64_t> peak_memory_bytes;
  std::optional<std::uint64_t> output_bytes;
  std::optional<std::uint64_t> output_dropped_bytes;
  unsigned slots = 1;
  std::optional<std::uint64_t> claimed_memory_bytes;
  std::vector<Use> use;
  std::optional<std::string> host;
  bool host_is_silent = false;

  BULKHEAD_FIELDS(id, pool, state, kind, user, uid, command, key, batch, parent, priority, after, after_any,
                  after_failure, attempts, outcome, exit_code, signal, reason, note, leftovers, degraded, stopped,
                  submitted_at, started_at, finished_at, wait_seconds, run_seconds, cpu_seconds, peak_memory_bytes,
                  output_bytes, output_dropped_bytes, slots, claimed_memory_bytes, use, host, host_is_silent)
};

struct Shortfall {
  static constexpr const char* kName = "Shortfall";
  static constexpr const char* kAbout =
      "Something that a pool asks for and does not have. Its not_enforced has each of these as one sentence.";

  Guarantee guarantee = Guarantee::unspecified;
  std::string request;
  std::optional<std::string> cause;
  std::optional<std::string> cure;

  BULKHEAD_FIELDS(guarantee, request, cause, cure)
};

BULKHEAD_ENUM(WorkerState, starting, idle, busy, stopping)

struct Worker {
  static constexpr const char* kName = "Worker";
  static constexpr const char* kAbout =
      "A warm worker. It has served calls, and is busy with call. One that is outdated waits for its successor.";

  WorkerState state = WorkerState::starting;
  Duration age_seconds{};
  std::uint64_t calls = 0;
  std::optional<JobId> call;
  bool outdated = false;

  BULKHEAD_FIELDS(state, age_seconds, calls, call, outdated)
};

struct Resource {
  static constexpr const char* kName = "Resource";
  static constexpr const char* kAbout = "The items of one of a pool's resources, and those of them that jobs hold.";

  std::string name;
  std::vector<std::string> items;
  std::vector<std::string> held;

  BULKHEAD_FIELDS(name, items, held)
};

struct Pool {
  static constexpr const char* kName = "Pool";
  static constexpr const char* kAbout =
      "running counts active jobs, and waiting those that have lent their slot. held says why nothing starts.\n"
      "The pressures are shares of the last second, from 0 to 1. The percentiles cover the last 256 jobs.\n"
      "borrowed_cpus is how many CPUs' worth of time it used in the last second beyond what its own can give.";

  std::string name;
  std::string cpus;
  std::vector<std::string> shares_cpus_with;
  std::vector<std::string> borrows_from;
  std::vector<std::string> lends_to;
  std::optional<std::string> borrowable_cpus;
  std::optional<double> borrowed_cpus;
  unsigned concurrency = 0;
  unsigned queue = 0;
  unsigned configured_concurrency = 0;
  unsigned configured_queue = 0;
  unsigned running = 0;
  unsigned waiting = 0;
  unsigned queued = 0;
  unsigned fallbacks = 0;
  unsigned slots_held = 0;
  std::uint64_t claimed_memory_bytes = 0;
  std::vector<Resource> resources;
  std::optional<unsigned> workers;
  std::vector<Worker> worker_list;
  PoolState state = PoolState::active;
  Circuit circuit = Circuit::closed;
  Tier tier = Tier::normal;
  std::optional<std::string> held;
  std::vector<std::string> enforced;
  std::vector<std::string> not_enforced;
  std::vector<Shortfall> shortfalls;
  Duration oldest_wait_seconds{};
  std::optional<Duration> wait_p50_seconds;
  std::optional<Duration> wait_p99_seconds;
  std::optional<Duration> run_p50_seconds;
  std::optional<Duration> run_p99_seconds;
  std::optional<double> cpu_pressure;
  std::optional<double> memory_pressure;
  std::optional<double> io_pressure;

  BULKHEAD_FIELDS(name, cpus, shares_cpus_with, concurrency, queue, configured_concurrency, configured_queue, running,
                  waiting, queued, fallbacks, slots_held, claimed_memory_bytes, resources, workers, worker_list, state,
                  circuit, tier, held, enforced, not_enforced, shortfalls, oldest_wait_seconds, wait_p50_seconds,
                  wait_p99_seconds, run_p50_seconds, run_p99_seconds, cpu_pressure, memory_pressure, io_pressure,
                  borrows_from, lends_to, borrowable_cpus, borrowed_cpus)
};

struct Holder {
  static constexpr const char* kName = "Holder";
  static constexpr const char* kAbout = "A job that holds a slot. Other users' jobs have no command.";

  JobId id = 0;
  std::string pool;
  std::string user;
  Duration age_seconds{};
  Activity activity = Activity::unknown;
  std::optional<std::string> command;

  BULKHEAD_FIELDS(id, pool, user, age_seconds, activity, command)
};

struct Alert {
  static constexpr const char* kName = "Alert";
  static constexpr const char* kAbout =
      "message is the cause and the holders in one line. holders has up to 1,000 ids, the oldest first, and jobs\n"
      "describes the first 16 of them. pool is empty for an alert about the whole daemon.";

  AlertKind kind = AlertKind::starvation;
  std::string pool;
  std::string message;
  WallTime since;
  std::string cause;
  std::vector<JobId> holders;
  std::vector<Holder> jobs;
  std::string next_step;

  BULKHEAD_FIELDS(kind, pool, message, since, cause, holders, jobs, next_step)
};

struct PastAlert : AlertSpan {
  static constexpr const char* kName = "PastAlert";
  static constexpr const char* kAbout = "until is null while it lasts.";
};

BULKHEAD_ENUM(EventKind, subscribed, job_queued, job_started, job_finished, job_rejected, alert_raised, alert_cleared,
              pool_changed)

}  // namespace bulkhead::api
