#pragma once

#include "metrics/snapshot.hpp"
#include "server/handlers/engine.hpp"

namespace bulkhead::server {

// Counts what happens in each pool, and has the keeper sample the kernel's counters while jobs run.
class Statistics : public Observer {
 public:
  // The last few values.
  class Recent {
   public:
    void add(Duration value);
    [[nodiscard]] std::optional<Duration> percentile(std::size_t rank) const;

   private:
    std::vector<Duration> values_;
    std::size_t oldest_ = 0;
  };

  struct Figures {
    metrics::Counters counters;
    Recent waits;
    Recent runs;
    Sample sample;
  };

  explicit Statistics(Engine& engine);

  const Figures& of(const std::string& pool) { return pools_[pool]; }

  // Runs `done` when every pool's sample is new, or the keeper has taken too long over that.
  void refresh(os::Task done);

  void job_started(const Job& job) override;
  void job_finished(const Job& job) override;
  void happened(const policy::Effect& effect) override;

  std::optional<Duration> keeper_turn;

 private:
  void sample();
  void end_refresh();
  void take(keeper::Measured measured);

  Engine& engine_;
  std::map<std::string, Figures, std::less<>> pools_;
  event::Timer timer_;
  bool sampling_ = false;
  std::vector<os::Task> awaiting_refresh_;
  bool refreshing_ = false;
  event::Timer refresh_timer_;
};

}  // namespace bulkhead::server
