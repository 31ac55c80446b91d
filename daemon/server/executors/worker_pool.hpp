#pragma once

#include "policy/pools.hpp"
#include "server/dispatch/inbox.hpp"
#include "server/executors/worker.hpp"

namespace bulkhead::server {

// A call that has a slot, and is owed a worker.
struct WorkerCall {
  JobId job = 0;
  Payload request;
  bool is_privileged = false;  // Its caller is.
  Instant began;
  Instant deadline = kNever;
  bool is_stopped = false;
};

// One pool's warm workers: how many there are, and which gets the next call. Whether a call may run at all is the
// scheduler's decision, not the workers'.
class WorkerPool : public Worker::Observer {
 public:
  struct Services : Worker::Services {
    // Why a pool's workers cannot start, or that they can again.
    using Report = std::function<void(const std::string& pool, std::optional<Finding>)>;

    Inbox& inbox;
    const policy::Pools& pools;
    Report report;
  };

  WorkerPool(const Services& services, const PoolSpec& pool);

  // Without a worker in `pool`, the last one serves the calls that are left, and none is kept warm.
  void configure(const policy::Pool* pool);

  // Starts and retires workers until there are as many as there should be.
  void tend();

  void take(WorkerCall call);

  // Whether a worker has the call. It then ends when that worker is gone.
  bool stop(JobId job, const Ending& ending);

  [[nodiscard]] std::optional<JobId> job_of(JobId worker) const;
  [[nodiscard]] unsigned size() const { return static_cast<unsigned>(entries_.size()); }
  [[nodiscard]] std::uint64_t starts() const { return starts_; }

 private:
  struct WorkerEntry {
    std::shared_ptr<Worker> worker;
    std::optional<WorkerCall> call;
    std::uint64_t generation = 0;
    Instant started;
    Instant idle_since;
    bool dismissed = false;
  };

  void answered(Worker& worker, protocol::Answer answer) override;
  void alarm_rang(Worker& worker) override;
  void gone(Worker& worker, const Ending& ending) override;
  void wrote_to_stderr(std::string_view line) override;

  WorkerEntry* find_idle();
  WorkerEntry* start_worker();
  void assign_calls();
  void rest(WorkerEntry& entry);
  bool spare(WorkerEntry& entry);
  void end(const WorkerCall& call, Ending ending, Payload output = {});
  void note_start_failure(const std::string& why, std::string_view stderr_tail);
  void note_start_success();
  void wrote_to_log(sd::Level level, const std::string& message);
  [[nodiscard]] unsigned staying() const;
  [[nodiscard]] unsigned least() const { return wanted_ ? spec_.min : 0; }
  [[nodiscard]] Ending start_failure_for(const WorkerCall& call) const;
  [[nodiscard]] static Ending timed_out(const WorkerCall& call);

  const Services& services_;
  PoolSpec pool_;
  WorkerSpec spec_;
  bool wanted_ = true;
  std::uint64_t generation_ = 0;
  std::uint64_t starts_ = 0;
  std::map<JobId, WorkerEntry> entries_;
  std::vector<JobId> idle_;  // The last one in gets the next call, so that the others can time out.
  std::deque<WorkerCall> unserved_;

  bool starts_slowly_ = false;
  std::optional<std::string> start_failure_;
  Duration backoff_{};
  Instant next_try_;
  event::Timer timer_;
  sd::Throttle log_throttle_;
};

}  // namespace bulkhead::server
