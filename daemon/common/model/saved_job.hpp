// What a daemon leaves of each unfinished job for the next one: in the store, and with the keeper.
#pragma once

#include "common/model/job.hpp"

namespace bulkhead {

// A detached job.
struct PendingJob {
  JobRecord record;
  Progress progress;
  std::optional<WallTime> started;
  std::optional<std::uint64_t> lineage;  // Of the keeper that was to launch its latest attempt, if that is under way.
  std::uint64_t boot = 0;                // `arrived` means nothing in another.
  Instant arrived;
  std::optional<Usage> usage;  // Of the attempts that have ended.
  std::optional<Ending> stop;  // The attempt under way has been told to stop, and is to be the last.
};

// What a detached job runs, which is read from the store for each attempt.
struct Program {
  Words argv;
  ExecContext context;
  std::string output_file;
  std::string input;
  bool append_output = false;
  std::string watchdog = {};
  std::optional<LeftoverRule> leftovers = {};  // In place of the pool's.
  JobId rerun_of = 0;

  // When the job ends, its environment and input are erased, and these say what there was.
  Words variable_names = {};
  bool had_input = false;
};

// What the keeper holds beside each launch, so that the next daemon can take the job over even without the store.
struct Note {
  JobRecord record;
  Progress progress;
  std::optional<WallTime> started;
  std::string token;
  int client = 0;              // The pid of an attached job's caller.
  std::optional<Usage> usage;  // Of the attempts before this one.
};

// A lease that is held.
struct SavedLease {
  JobId id = 0;
  Uid user = 0;
  std::string user_name;
  int client = 0;
  std::string pool;
  Instant since;
  unsigned slots = 1;
};

// What is shown in place of a lease's command.
inline std::string describe_lease(int client) { return "(a lease of process " + std::to_string(client) + ")"; }

}  // namespace bulkhead
