// What the bridge's threads share.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "bridge/settings.hpp"
#include "cluster/cluster.hpp"
#include "protocol/api.hpp"

namespace bulkhead::bridge {

// How often the bridge looks at what sends it no news: a pool that others fill, and a job's output.
constexpr Duration kLookPeriod = 250ms;

// Logs an error, unless it has just done so.
void report_trouble(const Error& error);

// Tries until it succeeds, or fails in a way that cannot pass.
template <class Attempt>
auto persistently(const Attempt& attempt) -> decltype(attempt()) {
  while (true) {
    auto result = attempt();
    if (result || !cluster::may_pass(result.error())) return result;
    report_trouble(result.error());
    std::this_thread::sleep_for(kLookPeriod);
  }
}

class Host {
 public:
  // Counts against a pool's free slots while it exists: a job is on its way, and the daemon does not show it yet.
  using Reservation = std::shared_ptr<void>;

  // Taken before the daemon is asked, so that a job which arrives there meanwhile is counted twice rather than never.
  struct Tally {
    std::uint64_t changes = 0;
    std::map<std::string, unsigned> reserved;
  };

  Host(Settings its_settings, cluster::Cluster its_cluster)
      : settings(std::move(its_settings)), cluster(std::move(its_cluster)) {}

  const Settings settings;
  const cluster::Cluster cluster;

  [[nodiscard]] bool holds(const cluster::State& state) const;

  Reservation reserve(const std::string& pool);
  Tally tally();
  cluster::HostPool room_in(const std::string& pool, const Result<api::Status::Out>& status, const Tally& before);
  void await_change(const Tally& since);

  // The pool takes no jobs for a while, so that other hosts get them.
  void hold_off(const std::string& pool, std::string cause);
  // It takes no more jobs, and waits a moment for those on their way.
  void stop();

  // A job has one thread at most. `enter` fails if it has one, which then finds itself nudged.
  bool enter(JobId id);
  bool take_nudge(JobId id);
  void leave(JobId id);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  Tally tally_;
  std::map<std::string, std::pair<Instant, std::string>> held_off_;
  bool is_stopping_ = false;
  std::map<JobId, bool> nudged_;
};

}  // namespace bulkhead::bridge
