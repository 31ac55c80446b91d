#pragma once

// The scheduler on a fake clock. Each event is followed by rounds until nothing is left, and what it causes is noted.

#include <gmock/gmock.h>

#include "common/base/overloaded.hpp"
#include "core/policy/scheduler.hpp"

namespace bulkhead::policy {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Stage : public testing::Test {
 protected:
  void configure(PoolSpec spec) { configure_all(std::vector{std::move(spec)}); }
  void configure_all(std::vector<PoolSpec> specs) {
    if (specs.front().name.empty()) specs.front().name = "main";
    scheduler.pools().configure(specs);
    settle();
  }

  // Returns 0 for a job that is refused.
  JobId submit(JobRecord record = {}) {
    const JobId id = enter(std::move(record), nullptr);
    settle();
    return id;
  }

  Wait& open_wait(std::optional<JobId> parent, std::optional<Duration> deadline = {}) {
    Wait& wait = waits_.emplace_back(Wait{.id = ++last_wait});
    if (deadline) wait.deadline = {now + *deadline, *deadline};
    if (parent) WaitGraph::nest(wait, job(*parent));
    return wait;
  }

  std::optional<Refusal> watch(JobId parent, JobId awaited) {
    return scheduler.waits().watch(open_wait(parent), std::array{&job(awaited)});
  }

  // A `run` inside `parent`.
  JobId run_inside(JobId parent, JobRecord record = {}) {
    Wait& wait = open_wait(parent);
    const JobId id = enter(std::move(record), &wait);
    scheduler.waits().seal(wait);
    settle();
    return id;
  }

  // A call or a lease.
  JobId ask(Executor executor, std::optional<Duration> deadline = {}, std::optional<JobId> parent = {},
            JobRecord record = {}) {
    Wait& wait = open_wait(parent, deadline);
    const JobId id = enter(std::move(record), &wait, executor);
    scheduler.waits().seal(wait);
    settle();
    return id;
  }

  // A CallMany. It has no items if it is refused.
  std::vector<JobId> fan_out(std::size_t items, std::optional<Duration> deadline = {}) {
    Wait& wait = open_wait({}, deadline);
    refusal = scheduler.make_batch(wait, "main", {.is_whole = true}, false, now);
    std::vector<JobId> ids(refusal ? 0 : items);
    for (JobId& id : ids) id = enter({.links = Links{.batch = 1}}, &wait, Executor::worker);
    scheduler.waits().seal(wait);
    settle();
    return ids;
  }

  std::vector<JobId> batch(std::size_t items, BatchTerms terms = {}, std::optional<JobId> parent = {},
                           const std::string& pool = "main") {
    Wait& wait = open_wait(parent);
    EXPECT_FALSE(scheduler.make_batch(wait, pool, terms, false, now));
    std::vector<JobId> ids(items);
    for (JobId& id : ids)
      id = enter(
          {.kind = JobKind::batch, .pool = pool, .links = Links{.batch = 1}, .terms = Terms{.claim = terms.claim}},
          &wait);
    scheduler.waits().seal(wait);
    settle();
    return ids;
  }

  void end(JobId id, const Ending& ending = Ending::exited(0)) {
    scheduler.ended(job(id), ending, now);
    settle();
  }
  void fail_one() { end(submit(), Ending::exited(1)); }
  void cancel(JobId id) {
    scheduler.cancel(job(id), kCancelled, now);
    settle();
  }

  // Stops at every deadline on the way, as the daemon's timer would.
  void pass(Duration time) {
    for (const Instant goal = now + time; now < goal; settle()) now = std::min(goal, deadline());
  }

  void settle() {
    do {
      scheduler.agenda().take_up_postponed();
      run_round();
    } while (scheduler.agenda().has_postponed());
  }

  void run_round() {
    const Overloaded note{
        [&](const Start& start) {
          (start.job->phase == Phase::fallback ? fallbacks : started).push_back(start.job->id());
        },
        [&](const Stop& stop) { stopped.push_back(stop.job->id()); },
        [&](const Finished& end) { outcomes[end.job->id()] = end.ending.outcome; },
        [&](const LeftBehind& left) { outcomes[left.job->id()] = left.ending.outcome; },
        [&](const Release& release) { released.push_back(release.wait->id); },
        [&](const WaitRefused& refused) { deadlocks.push_back(refused.deadlock); },
        [&](const TellJobserver& tell) { token_orders.push_back(tell.order); },
        [](const auto&) {},
    };
    scheduler.agenda().begin_round();
    scheduler.settle(now);
    for (const Effect& effect : scheduler.effects()) std::visit(note, effect);
    after_round(scheduler.effects());
    scheduler.effects().clear();
  }

  virtual void after_round(const Effects& /*effects*/) {}
  [[nodiscard]] virtual Instant deadline() const { return scheduler.deadline(); }

  // The jobs that have started since the last call.
  std::vector<JobId> starts() { return std::exchange(started, {}); }
  Job& job(JobId id) { return jobs_[id]; }
  [[nodiscard]] const Pool& pool(std::string_view name = "main") const { return *scheduler.pools().find(name); }
  [[nodiscard]] Circuit circuit() const { return pool().breaker.circuit(); }
  [[nodiscard]] Rejection rejection() const { return std::get<Rejected>(*refusal).reason; }

  const Ending kCancelled = Ending::decided(Outcome::cancelled, "cancelled");
  const Ending kTimedOut = Ending::decided(Outcome::timed_out, "timed out");

  Scheduler scheduler{1};
  Instant now{1h};
  std::uint64_t last_wait = 0;
  std::optional<Refusal> refusal;
  std::vector<JobId> started;
  std::vector<JobId> fallbacks;
  std::vector<JobId> stopped;
  std::map<JobId, Outcome> outcomes;
  std::vector<std::uint64_t> released;
  std::vector<ClaimDeadlock> deadlocks;
  std::vector<TokenOrder> token_orders;

 private:
  JobId enter(JobRecord record, Wait* owner, Executor executor = Executor::process) {
    record.id = last_id_ + 1;
    if (record.pool.empty()) record.pool = "main";
    Entry entry{owner};
    for (const JobId earlier : record.terms->after) entry.after.push_back(&job(earlier));
    Job& made = job(record.id) = {.record = record, .arrived = now, .executor = executor};
    refusal = scheduler.submit(made, entry, now);
    return refusal ? 0 : ++last_id_;
  }

  std::map<JobId, Job> jobs_;
  std::deque<Wait> waits_;
  JobId last_id_ = 0;
};

}  // namespace bulkhead::policy
