#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/base/shared_text.hpp"
#include "common/base/time.hpp"
#include "common/model/claim.hpp"
#include "common/model/outcome.hpp"
#include "common/model/process.hpp"

namespace bulkhead {

using JobId = std::uint64_t;

// The command that made a job. Only `submit` makes a detached one, and calls and leases are never stored.
BULKHEAD_ENUM(JobKind, run, submit, batch, call, lease)
BULKHEAD_ENUM(JobState, queued, running, finished)

// When a request must be over, with its queueing and all its jobs.
struct Deadline {
  Instant at;
  Duration length{};
};

// How an earlier job must end for one that comes after it to start. All but success is failure.
enum class Condition { success, any, failure };

// What a request asks of the scheduler.
struct Terms {
  std::optional<Duration> timeout;
  std::optional<Duration> queue_timeout;
  int priority = 0;
  unsigned retries = 0;
  std::vector<JobId> after;  // By their conditions, and for each in order.
  bool replayable = true;    // Its input and output allow another attempt after one has started.
  std::uint16_t after_any = 0;
  std::uint16_t after_failure = 0;
  SharedClaim claim = {};

  [[nodiscard]] std::span<const JobId> earlier_jobs(Condition condition) const;
  [[nodiscard]] bool starts_after(JobId earlier, bool has_succeeded) const;
  bool operator==(const Terms&) const = default;
};

// What ties a job to others. Most have none of it.
struct Links {
  JobId batch = 0;   // A batch draws its id from those of jobs.
  JobId parent = 0;  // The job that made it and waits for it.
  SharedText key = {};
  std::uint64_t fingerprint = 0;  // Of all that a job with a key was asked to do, or zero.

  bool operator==(const Links&) const = default;
};

// A queue may hold millions, which agree in most of this.
struct JobRecord {
  JobId id = 0;
  JobKind kind = JobKind::run;
  bool logged = false;  // bulkhead keeps its output.
  Uid user = 0;
  SharedText pool;
  SharedText command;  // For people: printable, and cut short.
  SharedText user_name;
  Shared<Links> links;
  Shared<Terms> terms;
  WallTime submitted;
};

// What a job has been through, which a restarted daemon needs in order to carry on with it.
struct Progress {
  unsigned attempts = 0;  // Starts of the job's own command.
  bool root = false;      // It was started though no other job needed it.
  bool in_fallback = false;
  std::optional<Ending> previous;      // What led to this retry or fallback.
  Duration waited{};                   // Until its first start.
  Holding holding = {};                // Of the attempt under way.
  std::vector<std::string> cuts = {};  // What it asked for and did not get, such as retries, each with the cause.

  void note_cut(std::string sentence);

  // Counts every process that was started for the job, the fallback too.
  [[nodiscard]] unsigned launches() const { return attempts + (in_fallback ? 1 : 0); }
};

// The processes that outlived a job's first, if bulkhead ended any or waited long for them.
struct Leftovers {
  unsigned count = 0;       // Of those that it ended.
  std::string description;  // It has their names, so it is for the job's user alone.

  BULKHEAD_FIELDS(count, description)
};

// A figure that cannot be known for the job alone is absent. Each covers all attempts and the fallback.
struct Usage {
  std::optional<Duration> cpu;
  std::optional<std::uint64_t> peak_memory;
  std::uint64_t output_bytes = 0;  // Written to the log, with those that were dropped.
  std::uint64_t output_dropped = 0;
  std::vector<std::uint64_t> earlier_logs;  // The part of `output_bytes` that each launch before the last wrote.
  std::optional<Leftovers> leftovers;
  std::optional<std::string> output_failure;  // Of the last launch, where its ending has another reason.

  // Adds what a job's launch number `launch`, counted from 1, has left in its log.
  void add_log(unsigned launch, const Usage& other);
  void add_cpu_and_memory(const Usage& other);
  void add_leftovers(const Usage& other);
  [[nodiscard]] std::uint64_t logged_by(unsigned launch) const;

  BULKHEAD_FIELDS(cpu, peak_memory, output_bytes, output_dropped, earlier_logs, leftovers, output_failure)
};

struct JobResult {
  Ending ending;
  std::optional<Ending> fallback;  // Present if the fallback answered: the job is degraded.
  unsigned attempts = 0;
  std::optional<WallTime> started;
  WallTime finished;
  Duration waited{};            // Until its first start, or its end if there was none.
  std::optional<Duration> ran;  // Its last attempt.
  Usage usage;
  std::vector<std::string> cuts = {};  // As in Progress.

  [[nodiscard]] unsigned launches() const { return attempts + (fallback ? 1 : 0); }

  // What the caller gets.
  [[nodiscard]] const Ending& answer() const { return fallback ? *fallback : ending; }
};

// A job's command as people see it.
constexpr std::size_t kLongestShownCommand = 500;
std::string shown_command(const Words& argv);

// Whether an entry of an environment is one that bulkhead sets for a job, and so never takes from the caller.
bool is_own_variable(std::string_view entry);

// A caller's environment, with bulkhead's variables in place of any that have their names.
Words with_variables(const Words& inherited, const Words& own);

// The names of an environment's variables, as many as fit in 32 KiB.
Words names_of_variables(const Words& env);

struct FinishedJob {
  JobRecord record;
  JobResult result;
};

}  // namespace bulkhead
