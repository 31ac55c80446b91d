#include "stage.hpp"

namespace bulkhead::policy {
namespace {

class Lending : public Stage {
 protected:
  // Three parents run ten tasks each, of 1 s, 3 s and 1 s. Returns when each was done.
  std::vector<Duration> three_parents(const std::array<std::string, 3>& pools) {
    const Instant begin = now;
    std::map<JobId, Duration> lengths;
    std::map<WaitId, JobId> parents;
    for (const std::string& name : pools) submit({.pool = name});
    for (const JobId parent : starts()) {
      for (const JobId task : batch(10, {}, parent, pools.at(parent - 1))) lengths[task] = parent == 2 ? 3s : 1s;
      parents[last_join] = parent;
    }
    std::vector<Duration> done(3);
    for (std::multimap<Instant, JobId> ends; outcomes.size() < 33;) {
      for (const JobId task : starts()) ends.emplace(now + lengths.at(task), task);
      const auto next = ends.extract(ends.begin());
      pass(next.key() - now);
      end(next.mapped());
      while (!released.empty()) {
        const JobId parent = parents.at(released.back());
        released.pop_back();
        done.at(parent - 1) = now - begin;
        end(parent);
      }
    }
    return done;
  }
};

TEST_F(Lending, ThreeParentsOnOnePoolWasteNoSlot) {
  configure({.concurrency = 10});
  const std::vector<Duration> done = three_parents({"main", "main", "main"});
  EXPECT_EQ(std::ranges::max(done), 5s);
  EXPECT_LE(done.front(), 3s);
}

TEST_F(Lending, ThreeParentsOnThreePoolsTakeAsLongAsOneTask) {
  configure_all({{.name = "a", .concurrency = 10}, {.name = "b", .concurrency = 10}, {.name = "c", .concurrency = 10}});
  EXPECT_THAT(three_parents({"a", "b", "c"}), ElementsAre(1s, 3s, 1s));
}

TEST_F(Lending, Promise6AChildGetsItsParentsSlotAndNoNewRootDoes) {
  configure({.queue = 1});
  submit();
  submit();
  EXPECT_EQ(run_inside(1), 3) << "the queue is full, but a child is never refused";
  EXPECT_THAT(starts(), ElementsAre(1, 3));
  end(3);
  EXPECT_THAT(released, ElementsAre(last_join));
  EXPECT_THAT(starts(), IsEmpty());
}

TEST_F(Lending, TheLastReplyWaitsForASlotAndGoesFirst) {
  configure_all({{.name = "main"}, {.name = "other", .concurrency = 2}});
  const JobId parent = submit();
  const JobId child = run_inside(parent, {.pool = "other"});
  const WaitId wait = last_join;
  const JobId stranger = submit({.pool = "other"});
  const JobId borrower = run_inside(stranger);
  run_inside(stranger);
  starts();
  end(child);
  EXPECT_THAT(released, IsEmpty());
  end(borrower);
  EXPECT_THAT(released, testing::Contains(wait));
  EXPECT_THAT(starts(), IsEmpty());
}

TEST_F(Lending, AParentWhoseChildEndedDuringARestartStillWaitsForItsSlot) {
  configure(PoolSpec());
  for (const JobId id : {101, 102}) scheduler.restore({{.id = id, .pool = "main"}, now}, {.attempts = 1}, now, now);
  const WaitId wait = scheduler.open_join(101);
  scheduler.seal(wait);
  settle();
  EXPECT_THAT(released, IsEmpty());
  end(102);
  EXPECT_THAT(released, ElementsAre(wait));
}

TEST_F(Lending, NeedPassesThroughAfter) {
  configure(PoolSpec());
  submit();
  submit();
  submit({.terms = {.after = {2}}});
  EXPECT_FALSE(scheduler.await(scheduler.open_join(1), 3, false));
  settle();
  EXPECT_THAT(starts(), ElementsAre(1, 2));
}

TEST_F(Lending, ACycleIsRefusedAndNamed) {
  configure({.concurrency = 2});
  submit();
  submit();
  submit({.terms = {.after = {1}}});
  EXPECT_FALSE(scheduler.await(scheduler.open_join(2), 3, false));
  EXPECT_EQ(scheduler.await(scheduler.open_join(1), 2, false)->message,
            "a cycle of waits: job 1 would wait for job 2, which waits for job 3, which comes after job 1");
}

TEST_F(Lending, AParentThatEndsCancelsItsOwnChildrenOnly) {
  configure({.concurrency = 2});
  submit();
  const JobId detached = submit();
  EXPECT_FALSE(scheduler.await(scheduler.open_join(1), detached, false));
  const JobId child = run_inside(1);
  end(1, kTimedOut);
  EXPECT_THAT(stopped, ElementsAre(child));
}

}  // namespace
}  // namespace bulkhead::policy
