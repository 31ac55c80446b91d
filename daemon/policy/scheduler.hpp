// All of bulkhead's policy, with no I/O and no clock. Events go in with the time; `settle` then hands out the free
// slots and returns the effects. What goes in between two calls of it is one step. docs/scheduling.md has the rules.
#pragma once

#include <random>
#include <unordered_map>

#include "policy/pool.hpp"

namespace bulkhead::policy {

constexpr unsigned kDeepestNesting = 32;

struct Refusal {
  enum class Kind { rejected, too_deep, cycle };

  Kind kind = Kind::rejected;
  std::string message;
  Rejection rejection = Rejection::queue_full;
};

// A job as it enters the scheduler. Its pool must exist.
struct Ticket {
  const JobRecord& record;
  Instant arrived;
  std::optional<WaitId> owner = {};
  std::vector<JobId> after = {};  // Unfinished jobs only.
  bool accepted_before = false;   // An earlier daemon had it, so it is not judged again.
};

struct Explanation {
  std::string text;
  std::optional<std::size_t> position;
  std::vector<JobId> holders;
};

class Scheduler {
 public:
  explicit Scheduler(std::uint64_t seed) : random_(seed) {}

  [[nodiscard]] Effects settle(Instant now);

  // When `settle` must next be called if no event comes first.
  [[nodiscard]] Instant deadline() const;

  // Pools and the world: scheduler.cpp.

  // Pools that are left out retire: they finish their jobs and are then removed.
  void configure(const std::vector<PoolSpec>& specs);
  void retire(const PoolSpec& spec);
  void control(const std::string& pool, const PoolControl& control);
  void set_launching(bool possible);
  void set_storing(bool possible);

  // Jobs: jobs.cpp.

  [[nodiscard]] std::optional<Refusal> submit(const Ticket& ticket, Instant now);

  // Takes over a job from an earlier daemon, whatever the bounds. It is started if `since` is given.
  void restore(const Ticket& ticket, const Progress& progress, std::optional<Instant> since, Instant now);

  // All processes of a started job are gone.
  void ended(JobId id, const Ending& ending, Instant now);

  // A start did not happen. The job goes back to its place in the queue.
  void unstart(JobId id, Instant now);

  // Finishes a job that has no process: with `ending`, or else as its last attempt ended.
  void drop(JobId id, std::optional<Ending> ending, Instant now);

  void cancel(JobId id, const Ending& ending, Instant now);

  // The caller has sent it a signal that ends most programs. It gets no retry or fallback, and the breaker ignores it.
  void interrupt(JobId id) { jobs_.at(id).unwanted = true; }

  // Waits: joins.cpp. Each join is released exactly once, after it was sealed or abandoned.

  // `parent` is the job that the caller belongs to, if any.
  WaitId open_join(std::optional<JobId> parent);
  [[nodiscard]] std::optional<Refusal> make_batch(WaitId id, const std::string& pool, const BatchTerms& terms,
                                                  bool accepted_before, Instant now);

  // Waits for an existing job, which becomes the join's own if `owned`.
  [[nodiscard]] std::optional<Refusal> await(WaitId id, JobId job, bool owned);
  void seal(WaitId id);

  // Cancels the join's own jobs and seals it. It is released when they have ended.
  void call_off(WaitId id, const Ending& ending, Instant now);

  // As `call_off`, but nobody waits any longer.
  void abandon(WaitId id, const Ending& ending, Instant now);

  [[nodiscard]] bool takes_jobs(WaitId id) const;

  // Alerts: alerts.cpp.

  void observe(const std::vector<Sample>& samples, Instant taken);

  // Raises or clears an alert whose cause lies outside the scheduler.
  void report(const std::string& pool, AlertKind kind, std::optional<Finding> finding);
  void set_escapes(const std::string& pool, bool escapes);

  [[nodiscard]] std::vector<Alert> alerts(Instant now) const;

  // Questions: explain.cpp.

  [[nodiscard]] const Pools& pools() const { return pools_; }
  [[nodiscard]] const Pool* find_pool(std::string_view name) const;
  [[nodiscard]] const Job* find_job(JobId id) const;
  [[nodiscard]] std::size_t started_jobs() const { return started_jobs_; }
  [[nodiscard]] bool is_shed(const Pool& pool) const { return pool.spec.tier == Tier::sheddable && shedding_.reason(); }

  // Without `in_full`, it has nothing that the job's user wrote.
  [[nodiscard]] Explanation explain(JobId id, bool in_full, Instant now) const;

  // Why the pool starts nothing even with slots free, and what to do about it.
  [[nodiscard]] std::optional<Finding> hold_on(const Pool& pool, Instant now) const;

 private:
  // scheduler.cpp
  void touch(Pool& pool);
  void touch_all();
  void ring_alarms(Instant now);
  [[nodiscard]] bool is_held(const Pool& pool) const;
  [[nodiscard]] Job* next_to_start(const Pool& pool) const;
  void dispatch(Pool& pool, Instant now);
  void start(Job& job, Instant now);
  void wrap_up(Pool& pool, Instant now);

  // jobs.cpp
  Job& create(const Ticket& ticket);
  [[nodiscard]] std::optional<Rejection> judge(const Pool& pool, const Job* parent, bool is_item, bool blocked) const;
  [[nodiscard]] bool can_fall_back(const Pool& pool) const;
  [[nodiscard]] bool falls_back(const Pool& pool, Rejection rejection) const;
  Refusal reject(Pool& pool, Rejection rejection, Instant now);
  void admit(Job& job, Instant now);
  void enter(Job& job, Phase phase, Instant since);
  void leave(Job& job);
  void move(Job& job, Phase phase, Instant since);
  void set_alarm(Job& job, Instant when);
  void set_expiry(Job& job);
  void on_alarm(Job& job, Instant now);
  void tell_breaker(Job& job, const Ending& ending, Instant now);
  void back_off(Job& job, const Ending& ending, Instant now);
  void conclude(Job& job, Ending ending, Instant now);
  void fall_back(Job& job, Ending ending, Instant now);
  void finish(Job& job, Ending ending, std::optional<Ending> fallback, Instant now);
  void release_dependents(Job& job, const Ending& ending, Instant now);

  // joins.cpp
  [[nodiscard]] static std::optional<Refusal> check_depth(const Wait& join);
  void tie(Wait& join, Job& job, bool owned);
  void untie(Wait& join, Job& job);
  void change_need(Job& job, int change);
  void lend(Wait& join);
  void close_if_done(Wait& join);
  void resume(Job& job);
  void release(Wait& join);
  void dissolve_joins_of(Job& parent, Instant now);
  void leave_joins(Job& job, bool succeeded);
  void refill(Wait& join, Instant now);
  static void begin(Batch& batch, Instant now);

  // alerts.cpp
  Instant review_alerts(Pool& pool, Instant now);
  void set_alert(Pool& pool, AlertKind kind, bool active, Instant now);
  [[nodiscard]] Alert describe_alert(const Pool& pool, AlertKind kind, Instant now) const;
  [[nodiscard]] std::vector<std::string> busy_neighbours(const Pool& pool, Instant now) const;

  Pools pools_;
  std::unordered_map<JobId, Job> jobs_;
  std::unordered_map<WaitId, Wait> joins_;
  Shedding shedding_;
  bool launching_ = true;
  bool storing_ = true;
  std::size_t started_jobs_ = 0;
  std::uint64_t last_sequence_ = 0;
  WaitId last_join_ = 0;
  std::minstd_rand random_;

  std::set<std::pair<Instant, JobId>> job_alarms_;
  std::set<std::pair<Instant, std::string_view>> pool_alarms_;
  std::set<Job*, ById> parked_;

  // Work that events leave for `settle`, so that no chain of consequences runs down the stack.
  std::deque<std::pair<JobId, Ending>> doomed_;
  std::set<WaitId> hungry_batches_;
  std::deque<Pool*> touched_;
  Effects effects_;
};

// The jobs that keep others from starting, the oldest first, without the items of `except`.
std::vector<JobId> holders_of(const Pool& pool, const Wait* except = nullptr);

Activity activity_of(const Job& job, Instant now);

}  // namespace bulkhead::policy
