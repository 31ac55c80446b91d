#pragma once

#include "bulkheadd/dispatch/inbox.hpp"
#include "bulkheadd/pools/layout.hpp"
#include "bulkheadd/telemetry/alert_monitor.hpp"
#include "common/config/config.hpp"
#include "common/os/process.hpp"

namespace bulkhead::server {

// Keeps the configuration, the keeper's cgroups and the scheduler's pools the same. A change is applied whole or not
// at all, and one at a time.
class ConfigReloader {
 public:
  using Changes = std::vector<std::string>;
  using Done = std::function<void(const Result<Changes>&)>;

  struct Source {
    std::string path;
    bool required = false;  // Else the embedded default stands in for a file that is not there.

    [[nodiscard]] Result<config::Draft> load() const;
  };

  struct Services {
    event::Loop& loop;
    Inbox& inbox;
    const policy::Pools& pools;
    KeeperLink& keeper;
    AsyncStore& store;
    EventPublisher& publisher;
    AlertMonitor& alerts;
    os::Task on_change;  // Runs whenever the pools have.
  };

  // `config` is changed in place.
  ConfigReloader(Services services, Config& config, Source source)
      : services_(std::move(services)), config_(config), source_(std::move(source)) {}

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

  void take(const lifecycle::Notice& notice);

 private:
  void in_turn(std::function<void(Done)> step, Done done);
  void next_turn();
  void apply(Config config, lifecycle::Configure pools, Done done);
  Changes adopt(Config config, lifecycle::Configure pools);
  [[nodiscard]] std::vector<PoolSpec> left_out_of(const Config& config) const;
  [[nodiscard]] CpuSet avoided_cpus() const;

  Services services_;
  Config& config_;
  Source source_;
  CpuSet avoided_at_start_{os::avoided_cpus()};
  IsolationReport report_;
  std::vector<Withdrawal> withdrawals_;
  std::set<std::string> had_fallbacks_;
  std::deque<os::Task> turns_;  // The first is under way.
  os::Background thread_{"config"};
};

}  // namespace bulkhead::server
