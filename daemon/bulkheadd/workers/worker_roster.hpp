#pragma once

#include "bulkheadd/workers/worker.hpp"
#include "bulkheadd/workers/worker_starts.hpp"
#include "core/policy/pools.hpp"

namespace bulkhead::server {

// Which workers one pool has, and which of them gets the next call. It starts and retires them as the load demands.
class WorkerRoster {
 public:
  struct Services : Worker::Services {
    const policy::Pools& pools;
    WorkerStarts::Report report;
  };

  struct Entry {
    std::shared_ptr<Worker> worker;
    Instant idle_since = {};
    bool is_dismissed = false;  // It gets no further call.
    bool is_awaited = false;    // Its start may not take for ever.

    // Its part in a succession.
    JobId predecessor = 0;
    JobId successor = 0;
    bool is_outdated = false;
    bool is_worn = false;     // It is close to `max_calls`.
    bool goes_first = false;  // Its successor starts only when it is gone.
    Instant last_call = {};
    std::optional<Duration> pace = {};  // The usual time from one of its calls to the next.

    [[nodiscard]] bool is_starting() const { return worker->is(api::WorkerState::starting); }
    [[nodiscard]] bool is_staying() const { return !is_dismissed && !worker->is(api::WorkerState::stopping); }
    [[nodiscard]] bool is_serving() const { return is_staying() && !is_starting(); }
    [[nodiscard]] bool makes_room() const { return goes_first && is_dismissed; }
  };

  // `tend` is called when time has made something due.
  WorkerRoster(const Services& services, const PoolSpec& pool, Worker::Observer& observer, os::Task tend);

  // Without a worker in `pool`, the last one serves the calls that are left, and none is kept warm.
  // Returns whether workers now start with another command or user.
  bool configure(const policy::Pool* pool);

  // Nothing if no worker can start now.
  Entry* start();

  // Starts workers until `min` stay, and until `needed` are on their way.
  void fill(unsigned needed);

  // For a worker that has become ready or free.
  void rest(Entry& entry);
  Entry* take_idle();
  void dismiss(Entry& entry);
  Entry remove(JobId worker);

  // Retires the idle workers that are more than the pool can use, or that it has not used for long.
  void retire_surplus();
  void retire_unused();

  void await_starts();
  void give_up_slow_starts();
  void tend_at(Instant when) { timer_.set_no_later_than(when); }

  [[nodiscard]] std::map<JobId, Entry>& entries() { return entries_; }
  [[nodiscard]] const std::map<JobId, Entry>& entries() const { return entries_; }
  [[nodiscard]] const PoolSpec& pool() const { return pool_; }
  [[nodiscard]] const WorkerSpec& spec() const { return spec_; }
  [[nodiscard]] WorkerStarts& starts() { return starts_; }
  [[nodiscard]] const WorkerStarts& starts() const { return starts_; }
  [[nodiscard]] WorkerLog& log() { return log_; }

  [[nodiscard]] bool is_wanted() const { return is_wanted_; }
  [[nodiscard]] bool can_launch() const;
  [[nodiscard]] bool is_staying(JobId worker) const;

  // The workers that start, or will as soon as there is room.
  [[nodiscard]] unsigned coming() const { return count(&Entry::is_starting) + count(&Entry::makes_room); }

  template <class Predicate>
  [[nodiscard]] unsigned count(Predicate predicate) const {
    return static_cast<unsigned>(std::ranges::count_if(entries_, predicate, &std::pair<const JobId, Entry>::second));
  }

 private:
  [[nodiscard]] unsigned strength() const;
  [[nodiscard]] unsigned least() const { return is_wanted_ ? spec_.min : 0; }

  const Services& services_;
  Worker::Observer& observer_;
  PoolSpec pool_;
  WorkerSpec spec_;
  bool is_wanted_ = true;
  WorkerLog log_;
  WorkerStarts starts_;
  std::map<JobId, Entry> entries_;
  std::vector<JobId> idle_;  // The last one gets the next call, so that the others can time out.
  event::Timer timer_;
};

}  // namespace bulkhead::server
