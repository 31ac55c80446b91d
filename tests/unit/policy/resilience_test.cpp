#include "stage.hpp"

namespace bulkhead::policy {
namespace {

class Breaking : public Stage {
 protected:
  void open(BreakerSpec spec = {}, std::optional<Duration> timeout = {}) {
    spec.min_jobs = 1;
    configure({.concurrency = 4, .timeout = timeout, .breaker = spec});
    fail_one();
    starts();
  }
};

TEST_F(Breaking, StaysClosedBelowMinJobsAndOpensAtIt) {
  configure({.breaker = BreakerSpec{.min_jobs = 5}});
  for (int failures = 0; failures < 4; ++failures) fail_one();
  EXPECT_EQ(circuit(), Circuit::closed);
  end(submit());
  EXPECT_EQ(circuit(), Circuit::open);
  EXPECT_EQ(submit(), 0);
  EXPECT_EQ(rejection(), Rejection::circuit_open);
}

TEST_F(Breaking, OpensAtExactlyTheThreshold) {
  configure({.breaker = BreakerSpec{.min_jobs = 2}});
  end(submit());
  end(submit());
  fail_one();
  EXPECT_EQ(circuit(), Circuit::closed);
  end(submit(), kTimedOut);
  EXPECT_EQ(circuit(), Circuit::open);
}

TEST_F(Breaking, ForgetsResultsThatLeaveTheWindow) {
  configure({.breaker = BreakerSpec{.min_jobs = 2}});
  fail_one();
  pass(60s);
  fail_one();
  EXPECT_EQ(circuit(), Circuit::closed);
}

TEST_F(Breaking, IgnoresCancelsAndMistypedCommands) {
  configure({.breaker = BreakerSpec{.min_jobs = 1}});
  end(submit(), kCancelled);
  end(submit(), Ending::decided(Outcome::not_started, "not found"));
  job(submit()).is_unwanted = true;
  end(3, Ending::exited(130));
  EXPECT_EQ(circuit(), Circuit::closed);
}

TEST_F(Breaking, HoldsWhatIsQueuedAndProbesWithIt) {
  configure({.breaker = BreakerSpec{.min_jobs = 1}});
  for (int jobs = 0; jobs < 3; ++jobs) submit();
  end(1, Ending::exited(1));
  pass(30s - 1us);
  EXPECT_THAT(starts(), ElementsAre(1));
  pass(1us);
  end(2);
  EXPECT_THAT(starts(), ElementsAre(2, 3));
  EXPECT_EQ(circuit(), Circuit::closed);
}

TEST_F(Breaking, AdmitsOnlyItsProbesAndJudgesTheirRate) {
  open({.probes = 3});
  pass(30s);
  EXPECT_THAT((std::vector{submit(), submit(), submit(), submit()}), ElementsAre(2, 3, 4, 0));
  end(2, Ending::exited(1));
  end(3);
  EXPECT_EQ(circuit(), Circuit::half_open);
  end(4);
  EXPECT_EQ(circuit(), Circuit::closed);
}

TEST_F(Breaking, OpensAgainAfterAFailedProbe) {
  open();
  pass(30s);
  fail_one();
  EXPECT_EQ(circuit(), Circuit::open);
}

TEST_F(Breaking, ACancelledProbeIsReplaced) {
  open();
  pass(30s);
  end(submit(), kCancelled);
  end(submit());
  EXPECT_EQ(circuit(), Circuit::closed);
}

TEST_F(Breaking, AProbeThatHangsDoesNotKeepItHalfOpen) {
  open();
  pass(30s);
  submit();
  pass(30s);
  EXPECT_EQ(circuit(), Circuit::open);
  pass(30s);
  end(submit());
  EXPECT_EQ(circuit(), Circuit::closed);
}

using Retrying = Stage;

TEST_F(Retrying, BacksOffLongerEachTimeAndHoldsNoSlot) {
  configure(PoolSpec());
  submit({.terms = Terms{.retries = 3}});
  for (Duration longest = 200ms; longest <= 800ms; longest *= 2) {
    end(1, Ending::exited(1));
    EXPECT_EQ(pool().active(), 0);
    starts();
    pass(longest / 2 - 1us);
    EXPECT_THAT(starts(), IsEmpty());
    pass(longest / 2 + 1us);
    EXPECT_THAT(starts(), ElementsAre(1));
  }
  end(1, Ending::exited(1));
  EXPECT_EQ(outcomes.at(1), Outcome::failed);
}

TEST_F(Retrying, NoRetryPassesAnOpenBreaker) {
  configure({.breaker = BreakerSpec{.min_jobs = 2}});
  end(submit({.terms = Terms{.retries = 9}}), Ending::exited(1));
  fail_one();
  pass(1h);
  EXPECT_THAT(starts(), ElementsAre(1, 2));
  EXPECT_EQ(outcomes.at(1), Outcome::failed);
}

using FallingBack = Stage;

TEST_F(FallingBack, TheJobStillCountsAsTimedOutAndItsSlotIsFree) {
  configure({.fallback = FallbackSpec()});
  submit();
  submit();
  end(1, kTimedOut);
  EXPECT_THAT(fallbacks, ElementsAre(1));
  EXPECT_THAT(starts(), ElementsAre(1, 2));
  end(1);
  EXPECT_EQ(outcomes.at(1), Outcome::timed_out);
}

TEST_F(FallingBack, AFullFallbackLeavesTheOriginalResult) {
  configure({.queue = 0, .fallback = FallbackSpec{.concurrency = 1}});
  EXPECT_THAT((std::vector{submit(), submit(), submit()}), ElementsAre(1, 2, 0));
  end(1, kTimedOut);
  EXPECT_THAT(fallbacks, ElementsAre(2));
  EXPECT_EQ(outcomes.at(1), Outcome::timed_out);
}

class Tiers : public Stage {
 protected:
  Tiers() { configure_all({{.name = "main", .tier = Tier::sheddable}, {.name = "vital", .tier = Tier::critical}}); }

  void stall(double share, int seconds) {
    for (; seconds > 0; --seconds) {
      pass(1s);
      stalled_ += std::chrono::duration_cast<Duration>(1s * share);
      scheduler.pools().observe({{.cgroup = "pool-vital", .memory_stall = Stall{stalled_}}}, now);
      settle();
    }
  }
  bool is_held() const { return scheduler.pools().is_shed(pool()); }

 private:
  Duration stalled_{};
};

TEST_F(Tiers, ABriefStallHoldsNothing) {
  stall(0, 2);
  stall(1, 1);
  stall(0, 5);
  EXPECT_FALSE(is_held());
}

TEST_F(Tiers, SheddablePoolsWaitAndResumeByThemselves) {
  stall(0.5, 4);
  submit();
  EXPECT_THAT(starts(), IsEmpty());
  const auto stall = std::get<CriticalStall>(scheduler.pools().hold_on(pool()).value());
  EXPECT_EQ(stall.pool, "vital");
  EXPECT_EQ(stall.resource, Resource::memory);
  pass(5s);
  EXPECT_THAT(starts(), ElementsAre(1));
}

TEST_F(Tiers, AStallThatHoversOrReturnsDoesNotFlap) {
  stall(0.5, 4);
  stall(0.2, 60);
  EXPECT_TRUE(is_held());
  stall(0, 6);
  stall(0.5, 3);
  stall(0, 6);
  EXPECT_TRUE(is_held()) << "the calm that ends a second hold is longer";
}

using Cuts = Stage;

TEST_F(Cuts, RetriesThatADeadlinePreventsAreNoted) {
  configure({.concurrency = 2});
  const JobId running = ask(Executor::process, 50ms, {}, {.terms = Terms{.retries = 2}});
  const JobId pausing = ask(Executor::process, 50ms, {}, {.terms = Terms{.retries = 1}});
  end(pausing, Ending::exited(1));
  pass(50ms);
  end(running, kTimedOut);
  EXPECT_THAT(job(running).progress->cuts, ElementsAre("2 retries were not made: its deadline has passed"));
  EXPECT_THAT(job(pausing).progress->cuts, ElementsAre("1 retry was not made: its deadline has passed"));
}

TEST_F(Cuts, ACircuitThatOpensDuringThePauseIsNoted) {
  configure({.breaker = BreakerSpec{.min_jobs = 2}});
  const JobId id = submit({.terms = Terms{.retries = 3}});
  end(id, Ending::exited(1));
  fail_one();
  pass(1s);
  EXPECT_EQ(outcomes.at(id), Outcome::failed);
  EXPECT_THAT(job(id).progress->cuts, ElementsAre("3 retries were not made: the pool's circuit is open"));
}

TEST_F(Cuts, NothingIsNotedOfRetriesThatWereAllMadeOrNotWanted) {
  configure(PoolSpec());
  const JobId spent = submit({.terms = Terms{.retries = 1}});
  end(spent, Ending::exited(1));
  pass(1s);
  end(spent, Ending::exited(1));
  const JobId cancelled = submit({.terms = Terms{.retries = 1}});
  cancel(cancelled);
  end(cancelled, Ending::exited(1));
  EXPECT_EQ(outcomes.size(), 2);
  EXPECT_THAT(job(spent).progress->cuts, IsEmpty());
  EXPECT_THAT(job(cancelled).progress->cuts, IsEmpty());
}

}  // namespace
}  // namespace bulkhead::policy
