// What the bridge's threads share.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "cluster/bridge/settings.hpp"
#include "cluster/jetstream/cluster.hpp"
#include "common/protocol/api.hpp"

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
  // Counts for as long as it exists.
  using Count = std::shared_ptr<void>;

  // Taken before the daemon is asked, so that a job which arrives there meanwhile is counted twice rather than never.
  struct Tally {
    std::uint64_t changes = 0;
    std::map<std::string, unsigned> reserved;  // By pool: jobs on their way, which the daemon does not show yet.
    std::map<std::string, unsigned> held;
  };

  Host(Settings its_settings, cluster::Cluster its_cluster)
      : settings(std::move(its_settings)), cluster(std::move(its_cluster)) {
    for (const std::string& pool : settings.pools) without_queue_[pool] = "its queue is being made";
  }

  const Settings settings;
  const cluster::Cluster cluster;

  [[nodiscard]] bool holds(const cluster::State& state) const;

  Count reserve(const std::string& pool) { return count_in(tally_.reserved, pool); }
  Count count_as_held(const std::string& pool) { return count_in(tally_.held, pool); }
  void note_taken(const std::string& pool, cluster::Sequence place);
  Tally tally();
  cluster::HostPool room_in(const std::string& pool, const Result<api::Status::Out>& status, Tally before);
  void await_change(const Tally& since, Duration patience);

  // A pool takes no jobs until its queue has been made. `trouble` is why that has failed so far.
  void note_queue(const std::string& pool, std::optional<std::string> trouble);
  // Waits for all of the queues, and returns the pools that have one.
  std::vector<std::string> await_queues(Duration patience);

  // The pool takes no jobs for a while, so that other hosts get them.
  void hold_off(const std::string& pool, std::string cause);
  // It takes no more jobs, and waits a moment for those on their way.
  void stop();

  // A job has one thread at most. `enter` fails if it has one, which then finds itself nudged.
  bool enter(JobId id);
  bool take_nudge(JobId id);
  void leave(JobId id);

 private:
  Count count_in(std::map<std::string, unsigned>& counts, const std::string& pool);

  std::mutex mutex_;
  std::condition_variable changed_;
  Tally tally_;
  std::map<std::string, std::pair<Instant, std::string>> held_off_;
  std::map<std::string, std::string> without_queue_;
  std::map<std::string, cluster::Sequence> last_taken_;
  bool is_stopping_ = false;
  std::map<JobId, bool> nudged_;
};

}  // namespace bulkhead::bridge
