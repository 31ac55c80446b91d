// Judges a world from the outside: by what clients asked for and were told, and by the processes that ran. It knows
// nothing of how the daemon works.
#pragma once

#include <map>
#include <set>
#include <stdexcept>

#include "common/model/job.hpp"

namespace bulkhead::simulation {

struct Broken : std::logic_error {
  using std::logic_error::logic_error;
};

// What happened in some worlds, to show that they proved something.
BULKHEAD_ENUM(Feat, success, daemon_crash, keeper_crash, failed_commit, resend, nested_reply, cycle, retry, fallback,
              loss, skip, expiry, confirmed_cancel, twin, circuit_opening, shedding, backlog, lease, resumed_lease,
              missed_deadline, reversal, continuation, item, passing, deadlock, token, hand_over, recall)
using Tally = EnumMap<Feat, std::uint64_t>;

// One thing that a client wants done, however often it has to ask.
using WorkId = std::size_t;

struct Work {
  std::string pool;
  std::string key;
  unsigned retries = 0;
  std::vector<WorkId> after;
  Condition condition = Condition::success;
  bool is_detached = false;
  bool is_call = false;             // It is lost with the link to the keeper.
  bool is_owed_a_fallback = false;  // If it fails.
  WallTime deadline = WallTime::max();
  JobClaim claim = {};
  bool is_quick = false;  // It mostly succeeds, and at once.
};

void expect(bool condition, std::string_view promise, std::optional<WorkId> work = std::nullopt);

class Oracle {
 public:
  explicit Oracle(Tally& tally) : tally_(tally) {}

  // From clients and the operator.
  WorkId wanted(Work work);
  void accepted(WorkId work, JobId job);
  void refused(WorkId work);
  void may_be_cancelled(WorkId work) { books_.at(work).may_be_cancelled = true; }
  void all_may_be_cancelled();
  void cancel_confirmed(WorkId work);
  void told(WorkId work, const JobResult& result);
  void allow_slots(const std::string& pool, unsigned slots);
  void allow_memory(const std::string& pool, std::uint64_t bytes);

  // From processes. One that waits for other jobs does not count as active.
  void started(WorkId work, bool is_fallback, const Holding& holding);
  void count_tokens(WorkId work, unsigned tokens);
  void waits(WorkId work);
  void goes_on(WorkId work);
  void ended(WorkId work, const Ending& ending);
  void keeper_died();

  // The accepted jobs of which nobody has been told the outcome.
  [[nodiscard]] std::vector<JobId> open_jobs() const;
  [[nodiscard]] const Work& work(WorkId id) const { return books_.at(id).work; }

 private:
  struct Book {
    Work work;
    std::optional<JobId> job;
    unsigned runs = 0;
    std::optional<Ending> last_run;
    bool has_had_fallback = false;
    std::optional<Ending> fallback_run;
    Holding holding;  // As it was told.
    unsigned tokens = 0;
    bool is_running = false;
    bool is_active = false;
    bool must_not_start = false;
    bool may_be_cancelled = false;
    bool may_be_lost = false;
    bool is_left_behind = false;  // Its caller was told at the deadline, and its worker may go on.
    std::optional<JobResult> told;
  };

  // A pool may shrink under its jobs, so they are held to the most that it ever had.
  struct Capacity {
    unsigned most_slots = 0;
    unsigned fewest_slots = kMostSlots;
    std::uint64_t memory = 0;
  };

  void check_holding(WorkId work) const;
  void take_slot(WorkId work);
  void check_truth(WorkId work, const JobResult& result) const;

  Tally& tally_;
  std::vector<Book> books_;
  std::map<JobId, WorkId> jobs_;
  std::map<std::string, Capacity> capacities_;
  std::set<WorkId> holders_;  // Those whose own command runs.
  std::map<std::string, unsigned> running_keys_;
};

}  // namespace bulkhead::simulation
