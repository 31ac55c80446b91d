#include <random>

#include "core/policy/tokens.hpp"
#include "stage.hpp"

namespace bulkhead::policy {
namespace {

using Claims = Stage;

JobRecord claiming(JobClaim claim, Uid user = 0, const std::string& pool = "main") {
  return {.user = user, .pool = pool, .terms = Terms{.claim = SharedClaim(std::move(claim))}};
}

JobClaim gpus(unsigned count = 1) { return {.uses = {{"gpu", count}}}; }

PoolSpec with_gpus(unsigned slots, std::vector<std::string> items, std::string name = "main") {
  return {.name = std::move(name), .concurrency = slots, .resources = {{"gpu", std::move(items)}}};
}

TEST_F(Claims, AJobStartsWhenAllOfItsClaimIsFree) {
  configure({.limits = {.memory = 600}, .concurrency = 4});
  for (int count = 0; count < 3; ++count) submit(claiming({.memory = 280}));
  EXPECT_THAT(starts(), ElementsAre(1, 2));
  end(1);
  EXPECT_THAT(starts(), ElementsAre(3));
}

TEST_F(Claims, SlotNumbersAreTheLowestThatAreFree) {
  configure({.concurrency = 3});
  for (int count = 0; count < 4; ++count) submit();
  end(2);
  EXPECT_EQ(job(3).progress->holding.number, 3);
  EXPECT_EQ(job(4).progress->holding.number, 2);
}

TEST_F(Claims, SlotsAreSavedForALargeClaim) {
  configure({.concurrency = 3});
  submit();
  submit(claiming({.slots = 3}));
  submit();
  EXPECT_THAT(starts(), ElementsAre(1));
  end(1);
  EXPECT_THAT(starts(), ElementsAre(2));
}

TEST_F(Claims, ALargeClaimKeepsItsTurnWhenItGetsAnotherPriority) {
  configure({.concurrency = 2});
  submit({.user = 1});
  const JobId large = submit(claiming({.slots = 2}, 2));
  submit({.user = 3});
  job(large).pool->set_priority(job(large), 1);
  settle();
  EXPECT_THAT(starts(), ElementsAre(1));
  end(1);
  EXPECT_THAT(starts(), ElementsAre(large));
}

TEST_F(Claims, Promise6AServerWithAGpuGetsTheSlotOfAHolderThatWaitsForThatGpu) {
  configure_all({{.concurrency = 1}, with_gpus(2, {"0"}, "web")});
  const JobId server = submit(claiming(gpus(), 0, "web"));
  const JobId holder = ask(Executor::caller);
  run_inside(holder, claiming(gpus(), 0, "web"));
  const JobId lease = ask(Executor::caller, {}, server);
  EXPECT_THAT(starts(), ElementsAre(server, holder, lease));
}

TEST_F(Claims, AJobPassesABacklogThatWaitsForSomethingElse) {
  configure(with_gpus(2, {"0"}));
  for (int count = 0; count < 500; ++count) submit(claiming(gpus()));
  const JobId plain = submit();
  EXPECT_THAT(starts(), ElementsAre(1, plain));
  end(1);
  EXPECT_THAT(starts(), ElementsAre(2));
}

TEST_F(Claims, NobodyPassesIntoSlotsThatTheJobAheadWillNeed) {
  configure(with_gpus(3, {"0"}));
  submit(claiming(gpus()));
  submit(claiming({.slots = 2, .uses = {{"gpu"}}}));
  submit();
  submit();
  EXPECT_THAT(starts(), ElementsAre(1, 3));
  end(1);
  EXPECT_THAT(starts(), ElementsAre(2));
}

TEST_F(Claims, NoClaimStarvesBesideEndlessSmallOnes) {
  configure({.limits = {.memory = 8}, .concurrency = 6, .resources = {{"gpu", {"0", "1", "2"}}}});
  std::minstd_rand random(1);
  const auto any_claim = [&](unsigned scale) {
    const auto up_to = [&](unsigned most) { return 1 + static_cast<unsigned>(random() % most); };
    JobClaim claim{.slots = up_to(1 + 5 * scale), .memory = random() % 2 * up_to(2 + 6 * scale)};
    if (random() % 2 == 0) claim.uses = {{"gpu", up_to(1 + 2 * scale)}};
    return claim;
  };
  std::vector<JobId> running;
  for (int round = 0; round < 200; ++round) {
    const JobId large = submit(claiming(any_claim(1), 9));
    for (int ends = 0; !job(large).is_started() && !job(large).is_finished(); ++ends) {
      ASSERT_LT(ends, 30) << "in round " << round;
      for (Uid user = 0; pool().queued() < 20; ++user) submit(claiming(any_claim(0), user % 3));
      for (const JobId id : starts()) running.push_back(id);
      std::swap(running[random() % running.size()], running.back());
      end(running.back());
      running.pop_back();
    }
    if (job(large).is_started()) end(large);
    std::erase(started, large);
  }
}

TEST_F(Claims, TheUserWhoHoldsTheLeastGoesFirst) {
  configure({.concurrency = 6});
  submit(claiming({.slots = 3}, 1));
  for (int count = 0; count < 3; ++count) submit({.user = 2});
  const JobId of_the_large = submit({.user = 1});
  const JobId of_the_many = submit({.user = 2});
  starts();
  end(2);
  EXPECT_THAT(starts(), ElementsAre(of_the_many));
  EXPECT_FALSE(job(of_the_large).is_started());
}

TEST_F(Claims, ItemsCountTowardsWhatAUserHolds) {
  configure(with_gpus(8, {"0", "1"}));
  for (int count = 0; count < 3; ++count) submit(claiming(gpus(), 1));
  for (int count = 0; count < 2; ++count) submit({.user = 2});
  const JobId newcomer = submit(claiming(gpus(), 2));
  starts();
  end(1);
  EXPECT_THAT(starts(), ElementsAre(newcomer));
}

TEST_F(Claims, AUserKeepsTheTurnWhileRoomIsSaved) {
  configure({.concurrency = 4});
  submit({.user = 1});
  for (int count = 0; count < 10; ++count) submit({.user = 2});
  const JobId large = submit(claiming({.slots = 3}, 1));
  starts();
  for (const JobId id : {2, 3, 4}) end(id);
  EXPECT_THAT(starts(), ElementsAre(large));
}

TEST_F(Claims, AnItemThatAReloadMovesIsNotHeldTwice) {
  configure_all({with_gpus(1, {"0"}), {.name = "other"}});
  submit(claiming(gpus()));
  submit(claiming(gpus()));
  configure_all({{.name = "main"}, with_gpus(1, {"0"}, "other")});
  submit(claiming(gpus(), 0, "other"));
  EXPECT_THAT(starts(), ElementsAre(1));
  end(1);
  EXPECT_THAT(starts(), ElementsAre(3));
  EXPECT_EQ(outcomes.at(2), Outcome::not_started);
}

TEST_F(Claims, AClaimThatThePoolHasShrunkBelowRunsAlone) {
  configure({.concurrency = 4});
  submit();
  submit(claiming({.slots = 4}));
  configure({.concurrency = 2});
  end(1);
  EXPECT_EQ(job(2).slots_held(), 2);
}

TEST_F(Claims, ABatchAdmitsAsManyItemsAsFit) {
  configure(with_gpus(8, {"0", "1"}));
  batch(5, {.claim = SharedClaim(gpus())});
  EXPECT_THAT(starts(), ElementsAre(1, 2));
  EXPECT_TRUE(pool().ready().empty());
}

TEST_F(Claims, Promise6AChildPassesALargeClaimThatWaitsForItsParent) {
  configure({.concurrency = 3});
  submit(claiming({.slots = 2}));
  submit(claiming({.slots = 3}));
  const JobId child = run_inside(1, claiming({.slots = 3}));
  EXPECT_THAT(starts(), ElementsAre(1, child));
  end(child);
  end(1);
  EXPECT_THAT(starts(), ElementsAre(2));
}

TEST_F(Claims, Promise6AWaitForTheWaitersOwnItemIsRefused) {
  configure(with_gpus(4, {"0"}));
  submit(claiming(gpus()));
  const JobId middle = run_inside(1);
  const JobId inner = run_inside(middle, claiming(gpus()));
  ASSERT_EQ(deadlocks.size(), 1);
  EXPECT_EQ(deadlocks.front().waiter, middle);
  EXPECT_THAT(deadlocks.front().holders, ElementsAre(1));
  EXPECT_EQ(outcomes.at(inner), Outcome::cancelled);
}

TEST_F(Claims, Promise6OfTwoThatWaitForEachOthersItemsTheLaterIsRefused) {
  configure(with_gpus(4, {"0", "1"}));
  submit(claiming(gpus()));
  submit(claiming(gpus()));
  const JobId first = run_inside(1, claiming(gpus()));
  EXPECT_THAT(deadlocks, IsEmpty());
  run_inside(2, claiming(gpus()));
  ASSERT_EQ(deadlocks.size(), 1);
  EXPECT_EQ(deadlocks.front().waiter, 2);
  end(2);
  EXPECT_TRUE(job(first).is_started());
}

TEST_F(Claims, Promise6AJobThatIsOnlyWaitedForStaysQueued) {
  configure({.limits = {.memory = 10}, .concurrency = 4});
  submit(claiming({.memory = 6}));
  submit(claiming({.memory = 6}));
  EXPECT_FALSE(watch(1, 2));
  settle();
  EXPECT_EQ(deadlocks.size(), 1);
  end(1);
  EXPECT_THAT(starts(), ElementsAre(1, 2));
}

class Builds : public Stage {
 protected:
  JobId build(Uid user) { return ask(Executor::process, {}, {}, claiming({.jobserver = true}, user)); }

  void report(JobId id, const TokenReport& report) {
    take_report(job(id), report);
    settle();
  }
};

TEST_F(Builds, TakeFreeSlotsOneAtATime) {
  configure({.concurrency = 3});
  build(1);
  for (int count = 0; count < 5; ++count) report(1, {.asks = true});
  EXPECT_THAT(token_orders, ElementsAre(TokenOrder::offer, TokenOrder::offer));
  submit({.user = 2});
  report(1, {.returned = 1});
  EXPECT_THAT(starts(), ElementsAre(1, 2));
  end(1);
  EXPECT_EQ(pool().slots_held(), 1);
}

TEST_F(Builds, LoseAnUnusedTokenOnlyWhenAnotherWaits) {
  configure({.concurrency = 2});
  build(1);
  report(1, {.asks = true});
  EXPECT_THAT(token_orders, ElementsAre(TokenOrder::offer));
  submit({.user = 2});
  EXPECT_THAT(token_orders, ElementsAre(TokenOrder::offer, TokenOrder::recall));
}

TEST_F(Builds, GetTheirShareBesideABacklog) {
  configure({.concurrency = 6});
  build(1);
  for (int count = 0; count < 50; ++count) submit({.user = 2});
  for (JobId id = 2; id < 20; ++id) {
    report(1, {.asks = true});
    end(id);
  }
  EXPECT_EQ(job(1).slots_held(), 3);
}

}  // namespace
}  // namespace bulkhead::policy
