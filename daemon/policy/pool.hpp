#pragma once

#include <deque>
#include <list>
#include <map>

#include "model/pool_spec.hpp"
#include "policy/breaker.hpp"
#include "policy/gauge.hpp"
#include "policy/ready_queue.hpp"

namespace bulkhead::policy {

class Agenda;

struct OldestFirst {
  bool operator()(const Job* left, const Job* right) const {
    return std::tie(left->since, left->sequence, left->record.id) <
           std::tie(right->since, right->sequence, right->record.id);
  }
};

struct LongestContendingFirst {
  bool operator()(const Job* left, const Job* right) const {
    return std::tuple(contending_since(*left), left->sequence, left->id()) <
           std::tuple(contending_since(*right), right->sequence, right->id());
  }
};

struct EarliestAlarmFirst {
  bool operator()(const Job* left, const Job* right) const {
    return std::tie(left->alarm, left->record.id) < std::tie(right->alarm, right->record.id);
  }
};

// One pool's capacity: which of its jobs are where, and how many. It decides nothing.
class Pool {
 public:
  using ByAge = SortedList<Job*, OldestFirst>;
  using Tails = SortedList<Job*, LongestContendingFirst>;

  // What events have left for later steps, so that no chain of consequences runs down the stack or holds up the loop.
  struct Chores {
    WaitSet hungry_batches;                // They may have room for more items.
    JobSet changed_needs;                  // They have yet to pass that on to the jobs that they come after.
    std::map<Job*, Ending, ById> to_stop;  // Started jobs of a wait that has been called off.
    std::deque<Job*> to_release;           // Finished jobs that still have watchers or dependents.
  };

  struct Alarm {
    Instant due = kNever;
    Job* job = nullptr;
  };

  explicit Pool(Agenda& agenda) : agenda_(agenda) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() = default;

  void configure(const PoolSpec& spec);

  // Every change of a job's phase is a `leave` and an `enter`.
  void enter(Job& job, Phase phase, Instant since);
  void leave(Job& job);
  void move(Job& job, Phase phase, Instant since);

  // A batch takes over, or gives up, a job that stays in its phase.
  void join_batch(Job& job);
  void leave_batch(Job& job);

  void set_alarm(Job& job, Instant when);
  void change_needers(Job& job, int change);
  void pass_turn(Uid user) { ready_.pass_turn(user); }

  void lend(Job& job);
  void queue_to_resume(Job& job);
  void unqueue_to_resume(Job& job) { resuming_.remove(&job); }
  Job& resume_next();

  // Puts the pool on the agenda.
  void touch();

  [[nodiscard]] const PoolSpec& spec() const { return spec_; }
  [[nodiscard]] const std::string& name() const { return spec_.name; }
  [[nodiscard]] PoolState state() const { return is_retiring ? PoolState::retiring : control.state; }
  [[nodiscard]] unsigned concurrency() const { return control.concurrency.value_or(spec_.concurrency); }
  [[nodiscard]] unsigned queue() const { return control.queue.value_or(spec_.queue); }
  [[nodiscard]] unsigned share_of(const BatchTerms& batch) const {
    return std::min(batch.share.value_or(kMostSlots), concurrency());
  }

  [[nodiscard]] unsigned active() const { return active_; }
  [[nodiscard]] unsigned waiting() const { return static_cast<unsigned>(running_.size()) - active_; }
  [[nodiscard]] unsigned fallbacks() const { return fallbacks_; }
  [[nodiscard]] unsigned queued() const { return queued_; }
  [[nodiscard]] unsigned bounded() const { return bounded_; }
  [[nodiscard]] unsigned jobs() const { return queued_ + static_cast<unsigned>(running_.size()) + fallbacks_; }
  [[nodiscard]] bool empty() const { return jobs() == 0 && batches.empty() && chores.to_release.empty(); }
  [[nodiscard]] bool has_free_slot() const { return active_ < concurrency(); }
  [[nodiscard]] bool takes_roots() const { return roots_ < concurrency(); }
  [[nodiscard]] bool has_jobs_to_resume() const { return !resuming_.empty(); }

  [[nodiscard]] const ReadyQueue& ready() const { return ready_; }
  [[nodiscard]] const ByAge& unstarted() const { return unstarted_; }
  [[nodiscard]] const Tails& tails() const { return tails_; }
  [[nodiscard]] const ByAge& parked() const { return parked_; }
  [[nodiscard]] const ByAge& running() const { return running_; }

  // The next job whose backoff ends or whose wait expires.
  [[nodiscard]] Alarm next_alarm() const;
  [[nodiscard]] Duration oldest_wait(Instant now) const;
  [[nodiscard]] Activity activity_of(const Job& job, Instant now) const;

  // The jobs that keep others from starting, the oldest first, without the items of `except`.
  [[nodiscard]] std::vector<const Job*> holders(const Wait* except = nullptr) const;

  PoolControl control;
  bool is_retiring = false;
  bool has_lost_cpus = false;  // The kernel would run its jobs on others.
  Breaker breaker;
  Gauge gauge;
  WaitSet batches;
  Chores chores;
  Circuit announced_circuit = Circuit::closed;
  bool has_announced_empty = false;

 private:
  friend class Agenda;

  void list_by_age(Job& job);
  void unlist_by_age(Job& job);
  void set_expiry(Job& job);
  void begin(Batch& batch, Instant now);

  Agenda& agenda_;
  PoolSpec spec_;

  ReadyQueue ready_;
  ByAge unstarted_;  // The ready jobs that can starve,
  Tails tails_;      // and the others.
  ByAge parked_;
  ByAge running_;
  SortedList<Job*, EarliestAlarmFirst> alarms_;
  std::list<Job*> resuming_;  // Jobs whose last reply is held for a slot, the oldest first.

  unsigned active_ = 0;
  unsigned roots_ = 0;
  unsigned fallbacks_ = 0;
  unsigned queued_ = 0;   // Not started,
  unsigned bounded_ = 0;  // and of those, the ones that count against the bound.

  // The agenda's.
  bool is_listed_ = false;
  std::uint64_t round_ = 0;
  unsigned steps_left_ = 0;
  Instant wake_at_ = kNever;
};

}  // namespace bulkhead::policy
