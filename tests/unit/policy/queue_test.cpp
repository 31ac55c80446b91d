#include "stage.hpp"

namespace bulkhead::policy {
namespace {

using Queue = Stage;

TEST_F(Queue, Promise3SlotsAndTheQueueAreBounded) {
  configure({.concurrency = 2, .queue = 1});
  EXPECT_THAT((std::vector{submit(), submit(), submit(), submit()}), ElementsAre(1, 2, 3, 0));
  EXPECT_EQ(refusal->rejection, Rejection::queue_full);
  EXPECT_THAT(starts(), ElementsAre(1, 2));
  end(2);
  EXPECT_THAT(starts(), ElementsAre(3));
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
  for (const int priority : {0, 7, 0}) submit({.user = 1, .terms = {.priority = priority}});
  submit({.user = 2, .terms = {.priority = -5}});
  for (int round = 0; round < 4; ++round) end(started.back());
  EXPECT_THAT(starts(), ElementsAre(1, 3, 5, 2, 4));
}

TEST_F(Queue, ALongChainIsSkippedWithoutRecursion) {
  configure({.queue = 200'000});
  JobId last = submit();
  for (int link = 0; link < 50'000; ++link) last = submit({.terms = {.after = {last}}});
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
  EXPECT_EQ(scheduler.find_pool("main"), nullptr);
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

TEST_F(Queue, FailFastStopsAndCancelsTheRest) {
  configure({.concurrency = 2});
  batch(5, {.fail_fast = true});
  end(1, Ending::exited(1));
  EXPECT_THAT(stopped, ElementsAre(2));
  EXPECT_THAT(released, IsEmpty());
  end(2, kCancelled);
  EXPECT_THAT(starts(), ElementsAre(1, 2));
  EXPECT_THAT(released, ElementsAre(last_join));
}

}  // namespace
}  // namespace bulkhead::policy
