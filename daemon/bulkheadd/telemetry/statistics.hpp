#pragma once

#include "bulkheadd/workers/worker_pools.hpp"
#include "common/base/recent.hpp"
#include "common/metrics/snapshot.hpp"
#include "core/lifecycle/lifecycle.hpp"

namespace bulkhead::server {

// Counts what happens in each pool, and has the keeper sample the kernel's counters while jobs run.
class Statistics {
 public:
  struct Figures {
    metrics::Counters counters;
    Recent waits;
    Recent runs;
    Sample sample;
    double borrowed_cpus = 0;  // As of `measured`.
    Instant measured;
  };

  Statistics(event::Loop& loop, const lifecycle::Lifecycle& lifecycle, Inbox& inbox, KeeperLink& keeper,
             const WorkerPools& workers);

  const Figures& of(const std::string& pool) { return pools_[pool]; }

  // Runs `done` when every pool's sample is new, or the keeper has taken too long over that.
  void refresh(os::Task done);

  void take(const lifecycle::Notice& notice);
  [[nodiscard]] std::optional<Duration> keeper_turn() const { return keeper_turn_; }

 private:
  void count(const FinishedJob& job);
  void count_borrowing(const policy::Pool& pool, Instant taken);
  void sample();
  void end_refresh();
  void take(keeper::Measured measured);

  const lifecycle::Lifecycle& lifecycle_;
  Inbox& inbox_;
  KeeperLink& keeper_;
  const WorkerPools& workers_;
  std::optional<Duration> keeper_turn_;
  std::map<std::string, Figures, std::less<>> pools_;
  event::Timer timer_;
  bool sampling_ = false;
  std::vector<os::Task> awaiting_refresh_;
  bool refreshing_ = false;
  event::Timer refresh_timer_;
};

}  // namespace bulkhead::server
