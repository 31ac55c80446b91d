// What outlasts the daemon: detached jobs, history, and the pools as the operator left them. Every method may block.
#pragma once

#include <map>
#include <set>

#include "bulkheadd/store/ballast.hpp"
#include "bulkheadd/store/pending_jobs.hpp"
#include "bulkheadd/store/tally.hpp"
#include "common/model/alert.hpp"
#include "common/model/config.hpp"
#include "common/model/saved_job.hpp"

namespace bulkhead::store {

struct SavedPool {
  PoolSpec spec;
  PoolControl control;
};

struct HistoryFilter {
  std::optional<std::string> pool;
  WallTime since;
  JobId from = 0;
  std::size_t limit = 0;
};

// Where the output of one launch of a job is kept.
std::string output_folder(const std::string& state_dir, JobId id, unsigned launch);
std::string store_path(const std::string& state_dir);

class Store {
 public:
  using Writes = std::function<Result<>()>;

  // What a commit may use. The ballast is for the outcomes of jobs that have been accepted.
  enum class Space { free, ballast };

  static Result<Store> open(const std::string& state_dir);

  // All that `writes` does is on disk when this succeeds, and none of it otherwise. It may be called repeatedly.
  Result<> transact(const Writes& writes, Space space = Space::free);

  // From when a commit lacks room until the ballast is whole, with a margin, only Space::ballast is served.
  [[nodiscard]] bool is_full() const { return is_full_; }

  // Writes, for `transact`. An empty token is none.

  Result<> insert(const PendingJob& job, const std::string& token, const Program& launch,
                  const std::vector<JobId>& after);
  Result<> update(const PendingJob& job);
  Result<> finish(const FinishedJob& job, const std::string& token);
  Result<> add_alert(const AlertSpan& alert);
  // The active ones, so that the next daemon can end them.
  Result<> save_open_alerts(const std::vector<AlertSpan>& alerts);
  Result<> end_open_alerts(WallTime now);
  Result<> save_pools(const std::vector<SavedPool>& pools);

  // Writes nothing of use, to learn whether writing works.
  Result<> probe();

  // Deletes the oldest history past the bounds, and returns when there will be more to delete. For space, all output
  // and all that `rerun` needs go before any record does.
  Result<std::optional<WallTime>> prune(const HistorySpec& bounds, WallTime now);

  // Packs some jobs of a long queue into less room, and returns whether there may be more.
  Result<bool> pack_queue();

  // Empties SQLite's log, in which environments of finished jobs linger, and which is less sturdy than the store.
  [[nodiscard]] bool needs_scrubbing() const { return needs_scrubbing_; }
  // The log has the input of a finished job, and should be emptied before anybody is told of that job's end.
  [[nodiscard]] bool has_input_to_scrub() const { return has_input_to_scrub_; }
  Result<> scrub();

  // Reads.

  Result<std::optional<Program>> launch_of(JobId id);
  Result<std::optional<FinishedJob>> find(JobId id);
  Result<std::optional<JobId>> find_token(const std::string& token);
  Result<std::vector<FinishedJob>> history(const HistoryFilter& filter);
  Result<std::vector<AlertSpan>> alerts_since(WallTime since);
  Result<std::vector<SavedPool>> saved_pools();
  Result<std::set<std::string>> pools_with_pending_jobs();
  Result<JobId> highest_id();
  // A job, its reruns and their reruns are the runs of one job. These take the id of any run.
  Result<JobId> first_run_of(JobId id);
  Result<JobId> latest_run_of(JobId id);
  Result<JobId> latest_job_of(Uid user);  // Of those that are detached. Zero if there is none.

  // In the order of their ids, each with the jobs that it comes after and that have yet to succeed.
  Result<> each_pending(const std::function<void(PendingJob&&, std::vector<JobId>)>& use);

 private:
  struct Totals {
    std::array<std::uint64_t, 2> jobs{};  // Attached, and detached.
    std::uint64_t size = 0;
  };

  struct Oldest {
    JobId id = 0;
    WallTime time = WallTime::max();
    std::uint64_t size = 0;
  };

  Store(Database database, Tally tally, std::string state_dir)
      : database_(std::move(database)),
        tally_(std::move(tally)),
        state_dir_(std::move(state_dir)),
        ballast_(state_dir_) {}

  Result<> try_to_commit(const Writes& writes);
  Result<std::uint64_t> keep_for_rerun(JobId id, Words variable_names);
  bool regain_room();
  Result<> rewind_log();
  Result<> truncate_log();

  Result<Totals*> totals();
  Result<Oldest> oldest(bool detached);
  Result<bool> drop_oldest_output();
  void remove_output(const FinishedJob& job) const;
  Result<> forget(const Oldest& job, bool detached);

  Database database_;
  Tally tally_;
  std::string state_dir_;
  Ballast ballast_;
  PendingJobs pending_;
  bool is_full_ = false;
  std::optional<Totals> totals_;
  std::map<Uid, JobId> latest_jobs_;  // Of this transaction.
  bool needs_scrubbing_ = true;
  bool has_input_to_scrub_ = false;
};

}  // namespace bulkhead::store
