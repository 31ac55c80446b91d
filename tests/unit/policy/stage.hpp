#pragma once

// The scheduler on a fake clock. Each event is a step of its own, and what it causes is noted.

#include <gmock/gmock.h>

#include "base/overloaded.hpp"
#include "policy/scheduler.hpp"

namespace bulkhead::policy {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Stage : public testing::Test {
 protected:
  void configure(PoolSpec spec) { configure_all(std::vector{std::move(spec)}); }
  void configure_all(std::vector<PoolSpec> specs) {
    if (specs.front().name.empty()) specs.front().name = "main";
    scheduler.configure(specs);
    settle();
  }

  // Returns 0 for a job that is refused.
  JobId submit(JobRecord record = {}, std::optional<WaitId> owner = {}) {
    const JobId id = enter(std::move(record), owner);
    settle();
    return id;
  }

  // A `run` inside `parent`.
  JobId run_inside(JobId parent, JobRecord record = {}) {
    last_join = scheduler.open_join(parent);
    const JobId id = enter(std::move(record), last_join);
    scheduler.seal(last_join);
    settle();
    return id;
  }

  std::vector<JobId> batch(std::size_t items, BatchTerms terms = {}, std::optional<JobId> parent = {},
                           const std::string& pool = "main") {
    last_join = scheduler.open_join(parent);
    EXPECT_FALSE(scheduler.make_batch(last_join, pool, terms, false, now));
    std::vector<JobId> ids(items);
    for (JobId& id : ids) id = enter({.kind = JobKind::batch, .pool = pool}, last_join);
    scheduler.seal(last_join);
    settle();
    return ids;
  }

  void end(JobId id, const Ending& ending = Ending::exited(0)) {
    scheduler.ended(id, ending, now);
    settle();
  }
  void fail_one() { end(submit(), Ending::exited(1)); }
  void cancel(JobId id) {
    scheduler.cancel(id, kCancelled, now);
    settle();
  }

  // Stops at every deadline on the way, as the daemon's timer would.
  void pass(Duration time) {
    for (const Instant goal = now + time; now < goal; settle()) now = std::min(goal, scheduler.deadline());
  }

  void settle() {
    for (const Effect& effect : scheduler.settle(now)) {
      std::visit(Overloaded{[&](const Start& start) {
                              (start.progress.in_fallback ? fallbacks : started).push_back(start.job);
                            },
                            [&](const Stop& stop) { stopped.push_back(stop.job); },
                            [&](const Finished& end) { outcomes[end.job] = end.ending.outcome; },
                            [&](const Release& release) { released.push_back(release.join); },
                            [&](const AlertRaised& alert) { raised.push_back(alert.alert); },
                            [&](const AlertCleared& alert) { cleared.push_back(alert.kind); }, [](const auto&) {}},
                 effect);
    }
  }

  // The jobs that have started since the last call.
  std::vector<JobId> starts() { return std::exchange(started, {}); }
  const Pool& pool(std::string_view name = "main") const { return *scheduler.find_pool(name); }
  Circuit circuit() const { return pool().breaker.circuit(); }

  const Ending kCancelled = Ending::decided(Outcome::cancelled, "cancelled");
  const Ending kTimedOut = Ending::decided(Outcome::timed_out, "timed out");

  Scheduler scheduler{1};
  Instant now{1h};
  WaitId last_join = 0;
  std::optional<Refusal> refusal;
  std::vector<JobId> started;
  std::vector<JobId> fallbacks;
  std::vector<JobId> stopped;
  std::map<JobId, Outcome> outcomes;
  std::vector<WaitId> released;
  std::vector<Alert> raised;
  std::vector<AlertKind> cleared;

 private:
  JobId enter(JobRecord record, std::optional<WaitId> owner) {
    record.id = last_id_ + 1;
    if (record.pool.empty()) record.pool = "main";
    refusal = scheduler.submit({record, now, owner, record.terms.after}, now);
    return refusal ? 0 : ++last_id_;
  }

  JobId last_id_ = 0;
};

}  // namespace bulkhead::policy
