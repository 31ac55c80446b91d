#pragma once

#include <deque>
#include <list>
#include <map>

#include "common/base/recent.hpp"
#include "common/model/pool_spec.hpp"
#include "core/policy/breaker.hpp"
#include "core/policy/gauge.hpp"
#include "core/policy/holdings.hpp"
#include "core/policy/overload.hpp"
#include "core/policy/ready_queue.hpp"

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
  using LaterItems = SortedList<Job*, LongestContendingFirst>;

  // What events have left for later steps, so that no chain of consequences runs down the stack or holds up the loop.
  struct Chores {
    WaitSet batches_with_room;             // They may have room for more items.
    WaitSet quick_batches;                 // They may hand more items ahead.
    JobSet changed_needs;                  // They have yet to pass that on to the jobs that they come after.
    std::map<Job*, Ending, ById> to_stop;  // Started jobs of a wait that has been called off.
    std::deque<Job*> to_release;           // Finished jobs that still have watchers or dependents.
  };

  struct Alarm {
    Instant due = kNever;
    Job* job = nullptr;
  };

  Pool(Agenda& agenda, HostHoldings& host) : agenda_(agenda), holdings_(host) {}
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

  // A whole batch holds one place in the queue until it has begun.
  void open_batch(Wait& wait);
  void close_batch(Wait& wait);

  // A latency-sensitive request has come, or has been turned away for a full queue. Returns whether the pool is
  // overloaded.
  bool note_latency_sensitive(bool has_room, Instant now);

  // The job's alarm has rung. Whether it may wait on, since the pool's work is slow or a reload has changed its limit.
  bool extend_wait(Job& job, Instant now);

  void set_alarm(Job& job, Instant when);
  void change_need_count(Job& job, int change);
  void set_stopped(Job& job, bool is_stopped);
  void set_priority(Job& job, int priority);
  void set_arrival(Job& job, Instant arrived);
  void pass_turn(Uid user) { ready_.pass_turn(user); }
  void save_for(Uid user) { ready_.save_for(user); }
  void stop_saving_for(Uid user) { ready_.stop_saving_for(user); }
  [[nodiscard]] Holding assign(const Job& job) { return holdings_.assign(job, spec_, slots_for(job.claim())); }
  void set_tokens(Job& job, unsigned tokens);
  void share_parents_items(Job& job);

  void mark_overdue(Job& job);
  void lend(Job& job, bool keeps_tokens);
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
    return std::min(batch.share.value_or(kMostSlots), most_at_once(*batch.claim));
  }

  // A claim was admitted whole. If the pool has since shrunk below it, it gets all that there is.
  [[nodiscard]] unsigned slots_for(const JobClaim& claim) const { return std::min(claim.slots, concurrency()); }
  [[nodiscard]] unsigned most_at_once(const JobClaim& claim) const;
  [[nodiscard]] double share_of(Uid user) const { return holdings_.share_of(user, spec_, concurrency()); }
  [[nodiscard]] const Holdings& holdings() const { return holdings_; }
  [[nodiscard]] unsigned slots_held() const { return static_cast<unsigned>(holdings_.of_all().slots); }

  [[nodiscard]] unsigned active() const { return active_; }
  [[nodiscard]] unsigned waiting() const { return static_cast<unsigned>(running_.size()) - active_; }
  [[nodiscard]] unsigned ahead() const { return ahead_; }
  [[nodiscard]] unsigned fallbacks() const { return fallbacks_; }
  [[nodiscard]] bool runs_only_leases() const { return leases_ == running_.size(); }
  [[nodiscard]] bool is_hung() const { return overdue_leases_ >= concurrency(); }
  [[nodiscard]] unsigned expected() const { return expected_; }
  [[nodiscard]] unsigned queued() const { return queued_; }
  [[nodiscard]] unsigned bounded() const { return bounded_; }
  [[nodiscard]] unsigned bounded_of(Uid user) const;
  [[nodiscard]] std::size_t users_in_queue() const { return bounded_by_user_.size(); }
  [[nodiscard]] unsigned jobs() const { return queued_ + static_cast<unsigned>(running_.size()) + fallbacks_; }
  [[nodiscard]] bool empty() const { return jobs() == 0 && batches.empty() && chores.to_release.empty(); }
  [[nodiscard]] bool has_free_slot() const { return slots_held() < concurrency(); }
  [[nodiscard]] bool takes_roots() const { return holdings_.of_all().root_slots < concurrency(); }
  [[nodiscard]] bool has_jobs_to_resume() const { return !resuming_.empty(); }
  [[nodiscard]] bool can_resume_next() const;

  [[nodiscard]] const ReadyQueue& ready() const { return ready_; }
  [[nodiscard]] const ByAge& unstarted() const { return unstarted_; }
  [[nodiscard]] const LaterItems& later_items() const { return later_items_; }
  [[nodiscard]] const ByAge& parked() const { return parked_; }
  [[nodiscard]] const ByAge& running() const { return running_; }

  // A time after which a job of this pool has probably hung. None until some have succeeded.
  [[nodiscard]] std::optional<Duration> well_past_usual() const;

  // The next job whose backoff ends, whose wait expires or that becomes overdue.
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
  Overload overload;
  Recent successes;  // How long they ran.
  WaitSet batches;
  WaitSet batches_ahead;  // Those that have items ahead.
  Chores chores;
  Circuit announced_circuit = Circuit::closed;
  bool has_announced_empty = false;

 private:
  friend class Agenda;

  // For a latency-sensitive job that has no other limit.
  static constexpr Duration kLongestWait = 5s;
  static constexpr Duration kLongestWaitUnderOverload = 1s;

  // A ready job is in these lists too, beside the queue that orders it.
  void list_by_age(Job& job);
  void unlist_by_age(Job& job);
  void set_expiry(Job& job, Duration longest_wait = kLongestWait);
  void set_lent(Job& job, bool has_lent, bool keeps_tokens);
  void count_bounded(Uid user, int change);
  void give_up_place(const Batch& batch);
  void begin(Batch& batch, Instant now);

  Agenda& agenda_;
  PoolSpec spec_;

  Holdings holdings_;
  ReadyQueue ready_{[this](Uid user) { return share_of(user); }};
  ByAge unstarted_;         // The ready jobs that can starve,
  LaterItems later_items_;  // and the others.
  ByAge latency_sensitive_;
  ByAge parked_;
  ByAge running_;
  SortedList<Job*, EarliestAlarmFirst> alarms_;
  std::list<Job*> resuming_;  // Jobs whose last reply is held for a slot, the oldest first.

  unsigned active_ = 0;
  unsigned ahead_ = 0;
  unsigned leases_ = 0;
  unsigned overdue_leases_ = 0;
  unsigned fallbacks_ = 0;
  unsigned queued_ = 0;                      // Not started,
  unsigned bounded_ = 0;                     // and of those, the ones that count against the bound.
  unsigned expected_ = 0;                    // Whole batches that have not begun.
  std::map<Uid, unsigned> bounded_by_user_;  // Without those who have none.

  // The agenda's.
  bool is_listed_ = false;
  std::uint64_t round_ = 0;
  unsigned steps_left_ = 0;
  Instant wake_at_ = kNever;
};

}  // namespace bulkhead::policy
