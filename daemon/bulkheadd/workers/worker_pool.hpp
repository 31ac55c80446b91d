#pragma once

#include <deque>

#include "bulkheadd/dispatch/inbox.hpp"
#include "bulkheadd/workers/worker_succession.hpp"

namespace bulkhead::server {

// Gives one pool's calls to its workers, and ends them. Whether a call may run at all is the scheduler's decision.
class WorkerPool : public Worker::Observer {
 public:
  struct Services : WorkerRoster::Services {
    Inbox& inbox;
  };

  WorkerPool(const Services& services, const PoolSpec& pool)
      : inbox_(services.inbox),
        roster_(services, pool, *this, [this] { tend(); }),
        succession_(roster_, services.keeper) {}

  void configure(const policy::Pool* pool);
  void restart();
  void await_deploy(Instant since, WorkerSuccession::Done done) { succession_.await_deploy(since, std::move(done)); }

  void take(WorkerCall call);

  // Both return whether a worker has the call. It then ends when that worker is gone, or is done with it.
  bool cancel(JobId job, const Ending& ending);
  bool abandon(JobId job);

  [[nodiscard]] std::optional<JobId> job_of(JobId worker) const;
  [[nodiscard]] std::vector<api::Worker> views() const;
  [[nodiscard]] unsigned size() const { return static_cast<unsigned>(roster_.entries().size()); }
  [[nodiscard]] std::uint64_t starts() const { return roster_.starts().count(); }

 private:
  using Entry = WorkerRoster::Entry;

  void became_ready(Worker& worker) override;
  void served(Worker& worker, const WorkerCall& call, Ending ending, Payload output) override;
  void gone(Worker& worker, const Ending& ending, const Usage& usage) override;

  void tend();
  bool assign_calls();
  void end_hopeless_calls();
  Worker* withdraw(JobId job);
  void end(const WorkerCall& call, Ending ending, Payload output = {});
  [[nodiscard]] Ending start_failure_for(const WorkerCall& call) const;

  Inbox& inbox_;
  WorkerRoster roster_;
  WorkerSuccession succession_;
  std::deque<WorkerCall> unserved_;  // Each gets the first worker that is ready or free.
};

}  // namespace bulkhead::server
