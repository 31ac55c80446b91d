#include "stage.hpp"

namespace bulkhead::policy {
namespace {

using Queue = Stage;

TEST_F(Queue, Promise3SlotsAndTheQueueAreBounded) {
  configure({.concurrency = 2, .queue = 1});
  EXPECT_THAT((std::vector{submit(), submit(), submit(), submit()}), ElementsAre(1, 2, 3, 0));
  EXPECT_EQ(rejection(), Rejection::queue_full);
  EXPECT_THAT(starts(), ElementsAre(1, 2));
  end(2);
  EXPECT_THAT(starts(), ElementsAre(3));
}

TEST_F(Queue, Promise3AFullQueueRefusesOnlyThoseWhoHaveTheirPartOfIt) {
  configure({.concurrency = 1, .queue = 6});
  submit();
  const auto fill = [&](Uid user) {
    unsigned accepted = 0;
    while (submit({.user = user}) != 0) ++accepted;
    return accepted;
  };
  EXPECT_THAT((std::vector{fill(1), fill(2), fill(3), fill(4), fill(1)}), ElementsAre(6, 3, 2, 2, 0));
  EXPECT_THAT(describe(std::get<Rejected>(*refusal)), HasSubstr("full with 13 jobs, 6 of them yours"));
  for (Uid user = 5; user < 100; ++user) fill(user);
  EXPECT_EQ(pool().bounded(), 60);
  for (JobId id = 2; id <= 61; ++id) cancel(id);
  EXPECT_EQ(pool().users_in_queue(), 0);
}

TEST_F(Queue, Promise3AQueueOfZeroIsNoneForEveryUser) {
  configure({.concurrency = 1, .queue = 0});
  EXPECT_THAT((std::vector{submit({.user = 1}), submit({.user = 2})}), ElementsAre(1, 0));
}

TEST_F(Queue, Promise2AFullPoolDoesNotTouchAnother) {
  configure_all({{.name = "main", .queue = 0}, {.name = "other", .queue = 0}});
  submit();
  EXPECT_EQ(submit(), 0);
  EXPECT_EQ(submit({.pool = "other"}), 2);
  EXPECT_THAT(starts(), ElementsAre(1, 2));
}

TEST_F(Queue, AJobExpiresAtItsQueueTimeoutAndNeverStarts) {
  configure({.queue_timeout = 5s});
  submit();
  submit();
  pass(5s - 1us);
  EXPECT_THAT(outcomes, IsEmpty());
  pass(1us);
  EXPECT_EQ(outcomes.at(2), Outcome::expired);
  end(1);
  EXPECT_THAT(starts(), ElementsAre(1));
}

TEST_F(Queue, ACancelledJobHoldsItsSlotUntilItHasEnded) {
  configure(PoolSpec());
  submit();
  submit();
  cancel(1);
  EXPECT_THAT(stopped, ElementsAre(1));
  EXPECT_THAT(starts(), ElementsAre(1));
  end(1, kCancelled);
  EXPECT_THAT(starts(), ElementsAre(2));
}

TEST_F(Queue, UsersTakeTurnsAndPriorityOrdersOnlyTheirOwn) {
  configure(PoolSpec());
  submit({.user = 9});
  for (const int priority : {0, 7, 0}) submit({.user = 1, .terms = Terms{.priority = priority}});
  submit({.user = 2, .terms = Terms{.priority = -5}});
  for (int round = 0; round < 4; ++round) end(started.back());
  EXPECT_THAT(starts(), ElementsAre(1, 3, 5, 2, 4));
}

TEST_F(Queue, ALongChainIsSkippedWithoutRecursion) {
  configure({.queue = 200'000});
  JobId last = submit();
  for (int link = 0; link < 50'000; ++link) last = submit({.terms = Terms{.after = {last}}});
  end(1, Ending::exited(1));
  EXPECT_EQ(outcomes.at(last), Outcome::skipped);
}

TEST_F(Queue, ARemovedPoolFinishesItsJobsFirst) {
  configure(PoolSpec());
  submit();
  submit();
  configure({.name = "new"});
  EXPECT_EQ(submit(), 0);
  end(1);
  end(2);
  EXPECT_EQ(scheduler.pools().find("main"), nullptr);
}

TEST_F(Queue, ABatchTakesOnlyItsShare) {
  configure({.concurrency = 4, .queue = 0});
  batch(10, {.share = 2});
  EXPECT_THAT(starts(), ElementsAre(1, 2));
  end(1);
  EXPECT_THAT(starts(), ElementsAre(3));
}

TEST_F(Queue, AJobBehindAHugeBatchStartsWithinThreeRounds) {
  configure({.concurrency = 10});
  batch(100'000);
  const JobId single = submit();
  std::size_t completions = 0;
  while (std::ranges::count(started, single) == 0) end(started.at(completions++));
  EXPECT_LE(completions, 30);
}

TEST_F(Queue, AQueueTimeoutThatAReloadAddsHoldsForWhatIsQueued) {
  configure(PoolSpec());
  batch(2);
  submit();
  end(1);
  pass(1min);
  configure({.queue_timeout = 5s});
  EXPECT_EQ(outcomes.at(2), Outcome::expired);
}

// The load is in "main", and each test makes much work for it in one event.
class Promise2 : public Stage {
 protected:
  static constexpr unsigned kMany = 1000;

  Promise2() { configure_all({{.name = "main", .concurrency = kMany, .queue = 2 * kMany}, {.name = "other"}}); }

  void expect_that_the_other_pool_need_not_wait() {
    starts();
    Job& other = job(kMany * 10) = {{.id = kMany * 10, .pool = "other"}};
    EXPECT_FALSE(scheduler.submit(other, {}, now));
    run_round();
    EXPECT_THAT(started, testing::Contains(other.id()));
    EXPECT_LE(started.size() + outcomes.size(), Agenda::kStepsInARound + 2);
    EXPECT_TRUE(scheduler.agenda().has_postponed());
    settle();
  }

  void submit_while_paused(const JobRecord& record) {
    scheduler.pools().control("main", {PoolState::paused});
    for (unsigned count = 0; count < kMany; ++count) submit(record);
  }
};

TEST_F(Promise2, WhileManyStart) {
  submit_while_paused({});
  scheduler.pools().control("main", {});
  expect_that_the_other_pool_need_not_wait();
  EXPECT_EQ(pool().active(), kMany);
}

TEST_F(Promise2, WhileManyAreSkipped) {
  submit_while_paused({.terms = Terms{.after = {submit()}}});
  scheduler.ended(job(1), Ending::exited(1), now);
  expect_that_the_other_pool_need_not_wait();
  EXPECT_EQ(outcomes.size(), kMany + 1);
}

TEST_F(Promise2, WhileManyExpire) {
  submit_while_paused({.terms = Terms{.queue_timeout = 1s}});
  now += 1s;
  expect_that_the_other_pool_need_not_wait();
  EXPECT_EQ(outcomes.size(), kMany);
}

TEST_F(Promise2, WhileANeedPassesDownAChain) {
  const JobId parent = submit();
  JobId last = submit();
  for (unsigned count = 0; count < kMany; ++count) last = submit({.terms = Terms{.after = {last}}});
  EXPECT_FALSE(watch(parent, last));
  expect_that_the_other_pool_need_not_wait();
  EXPECT_TRUE(job(2).is_needed());
}

}  // namespace
}  // namespace bulkhead::policy
