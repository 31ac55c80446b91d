#pragma once

#include "config/config.hpp"
#include "os/process.hpp"
#include "server/pools/layout.hpp"
#include "server/telemetry/event_publisher.hpp"

namespace bulkhead::server {

// Keeps the configuration, the keeper's cgroups and the scheduler's pools the same. A change is applied whole or not
// at all, and one at a time.
class ConfigReloader : public Observer {
 public:
  using Changes = std::vector<std::string>;
  using Done = std::function<void(const Result<Changes>&)>;

  struct Source {
    std::string path;
    bool required = false;  // Else the embedded default stands in for a file that is not there.

    [[nodiscard]] Result<config::Draft> load() const;
  };

  // `config` is changed in place. `on_change` runs whenever the pools have.
  ConfigReloader(Engine& engine, EventPublisher& publisher, Config& config, Source source, os::Task on_change);

  // Reads the store on this thread.
  void start(const config::Draft& draft, const std::set<std::string>& pools_with_jobs, Done done);
  void reload(Done done);

  // Gives the keeper the present layout again.
  void repeat(Done done);

  void take_report(IsolationReport report);
  void take_withdrawals(std::vector<Withdrawal> withdrawals);

  // Stores the pools, with what the operator has changed.
  void save(AsyncStore::Done done = nullptr);

  [[nodiscard]] const IsolationReport& report() const { return report_; }
  [[nodiscard]] const std::vector<Withdrawal>& withdrawals() const { return withdrawals_; }

  void happened(const policy::Effect& effect) override;

 private:
  void in_turn(std::function<void(Done)> step, Done done);
  void next_turn();
  void apply(Config config, std::vector<PoolSpec> retiring, Done done);
  [[nodiscard]] std::vector<PoolSpec> left_out_of(const Config& config) const;
  [[nodiscard]] CpuSet avoided_cpus() const;

  Engine& engine_;
  EventPublisher& publisher_;
  Config& config_;
  Source source_;
  os::Task on_change_;
  CpuSet avoided_at_start_{os::avoided_cpus()};
  IsolationReport report_;
  std::vector<Withdrawal> withdrawals_;
  std::set<std::string> had_fallbacks_;
  std::deque<os::Task> turns_;  // The first is under way.
  os::Background thread_{"config"};
};

}  // namespace bulkhead::server
