// All of bulkhead's policy, with no I/O and no clock. Events go in with the time, `settle` hands out the free slots,
// and the decisions come out as effects. docs/scheduling.md has the rules.
#pragma once

#include <random>

#include "core/policy/admission.hpp"
#include "core/policy/agenda.hpp"
#include "core/policy/claims.hpp"
#include "core/policy/pools.hpp"
#include "core/policy/wait_graph.hpp"

namespace bulkhead::policy {

// How a job enters the scheduler. Its pool must exist.
struct Entry {
  Wait* owner = nullptr;
  std::vector<Job*> after = {};  // Unfinished jobs only.
  bool was_accepted = false;     // By an earlier daemon, so it is not judged again.
};

class Scheduler {
 public:
  explicit Scheduler(std::uint64_t seed) : random_(seed) {}

  [[nodiscard]] std::optional<Refusal> submit(Job& job, const Entry& entry, Instant now);
  [[nodiscard]] std::optional<Refusal> make_batch(Wait& wait, const std::string& pool, const BatchTerms& terms,
                                                  bool was_accepted, Instant now);

  // Takes over a job from an earlier daemon, whatever the bounds. It has a slot if `started` is given.
  void restore(Job& job, const std::vector<Job*>& after, std::optional<Instant> started, Instant now);

  // Gives a job whose owner has gone a new one, and its deadline again.
  [[nodiscard]] std::optional<Refusal> adopt(Wait& wait, Job& job);

  // An item that was ahead has started, in the slot of one that has just ended.
  static void take_over(Job& item, unsigned slot_number, Instant now);

  // The attempt of a started job is over.
  void ended(Job& job, Ending ending, Instant now);

  // The job's own command did not start after all. It goes back to its place in the queue.
  void unstart(Job& job);

  // Finishes a started job of which nothing runs: with `ending`, or else as its last attempt ended.
  void drop(Job& job, std::optional<Ending> ending, Instant now);

  void cancel(Job& job, const Ending& ending, Instant now);

  // Cancels the wait's own jobs.
  void call_off(Wait& wait, const Ending& ending, Instant now);

  // As `call_off`, but nobody waits any longer.
  void abandon(Wait& wait, const Ending& ending, Instant now);

  // While the store is behind, no more detached jobs are skipped or expire.
  void set_congested(bool is_congested);

  // Does what each pool has to do, within its steps for this round.
  void settle(Instant now);

  // When `settle` must next be called if no event comes first.
  [[nodiscard]] Instant deadline() const { return std::min(agenda_.deadline(), pools_.deadline()); }

  Effects& effects() { return effects_; }
  Agenda& agenda() { return agenda_; }
  WaitGraph& waits() { return waits_; }
  Pools& pools() { return pools_; }
  [[nodiscard]] const Agenda& agenda() const { return agenda_; }
  [[nodiscard]] const Pools& pools() const { return pools_; }

 private:
  // scheduler.cpp: a job's way from admission to its outcome.
  void link(Job& job, const Entry& entry);
  std::optional<Rejection> judge_request(Pool& pool, const Applicant& applicant, Instant now);
  Place find_place(Pool& pool, const Applicant& applicant, Instant now);
  Rejected reject(Pool& pool, Rejection rejection, Uid user, Instant now);
  void start(Job& job, Instant now);
  void conclude(Job& job, Ending ending, Instant now);
  void fall_back(Job& job, Ending ending, Instant now);
  void finish(Job& job, Ending ending, std::optional<Ending> fallback, Instant now);
  void leave_owner(Job& job);
  void end_waits_of(Job& parent, Instant now);

  // overdue.cpp: limits on running jobs that cannot, or need not, be ended.
  static void limit_run(Job& job);
  void become_overdue(Job& job, Instant now);

  // ahead.cpp: items that the keeper has before their turn.
  static void note_pace(const Job& job, const Ending& ending, Instant now);
  bool hand_ahead(Pool& pool);
  bool recall(Pool& pool);

  // steps.cpp: what a pool does with its turn. Each step concerns one job.
  void serve_pools(Instant now);
  bool break_claim_deadlock(Instant now);
  bool work(Pool& pool, Instant now);
  bool step(Pool& pool, Instant now);
  bool ring_alarm(Pool& pool, Instant now);
  void expire(Job& job, Duration waited, Instant now);
  bool release_next(Pool& pool, Instant now);
  bool refill(Pool& pool, Instant now);
  bool dispatch(Pool& pool, Instant now);
  bool take_up(Job& job, Instant now);
  void wrap_up(Pool& pool, Instant now);
  [[nodiscard]] Choice next_to_start(const Pool& pool) const;
  [[nodiscard]] bool must_wait_for_store(const Job& job) const { return is_congested_ && job.is_detached; }

  Effects effects_;
  Agenda agenda_;
  Pools pools_{agenda_, effects_};
  WaitGraph waits_{effects_};
  std::minstd_rand random_;
  std::uint32_t last_sequence_ = 0;
  bool is_congested_ = false;
};

}  // namespace bulkhead::policy
