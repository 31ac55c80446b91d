// Leases, deadlines, and what the breaker makes of them.
#include "stage.hpp"

namespace bulkhead::policy {
namespace {

class Requests : public Stage {
 protected:
  JobId lease(std::optional<JobId> parent = {}, const std::string& pool = "main") {
    return ask(Executor::caller, {}, parent, {.pool = pool});
  }

  void succeed_after(Duration time) {
    const JobId id = submit();
    pass(time);
    end(id);
    starts();
  }

  void time_out(std::optional<Duration> own_timeout = {}) {
    end(submit({.terms = Terms{.timeout = own_timeout}}), kTimedOut);
  }
};

TEST_F(Requests, ALeaseWaitsFiveSeconds) {
  configure({});
  lease();
  const JobId waiter = lease();
  pass(5s - 1us);
  EXPECT_THAT(outcomes, IsEmpty());
  pass(1us);
  EXPECT_EQ(outcomes.at(waiter), Outcome::expired);
}

TEST_F(Requests, OrTenTimesWhatSlowWorkUsuallyTakes) {
  configure({});
  succeed_after(3s);
  lease();
  const JobId waiter = lease();
  pass(29s);
  EXPECT_FALSE(outcomes.contains(waiter));
  pass(1s);
  EXPECT_EQ(outcomes.at(waiter), Outcome::expired);
}

TEST_F(Requests, AReloadToNoneLiftsTheBound) {
  configure({});
  lease();
  lease();
  configure({.waits_are_unbounded = true});
  pass(1h);
  EXPECT_THAT(outcomes, IsEmpty());
}

TEST_F(Requests, Promise6TheChildrenOfAHolderAreNeitherBoundedNorLatencySensitive) {
  configure({.queue = 0});
  const JobId parent = lease();
  const std::vector<JobId> children{lease(parent), lease(parent), lease(parent)};
  for (const JobId child : children) {
    pass(1min);
    end(child);
  }
  EXPECT_THAT(starts(), ElementsAre(parent, children[0], children[1], children[2]));
  EXPECT_EQ(pool().active(), 1);
}

TEST_F(Requests, ThreeFanOutsFillTheirPoolInWhateverOrderTheirThreadsAsk) {
  configure({.concurrency = 10});
  for (unsigned seed = 1; seed <= 200; ++seed) {
    std::minstd_rand random(seed);
    std::vector<Duration> lengths{1s, 3s, 1s};
    std::ranges::shuffle(lengths, random);
    std::map<JobId, Duration> length_of;
    std::vector<JobId> askers;
    for (const Duration length : lengths) {
      askers.insert(askers.end(), 10, lease());
      length_of[askers.back()] = length;
      pass(1us);
    }
    const auto parents = length_of;
    const Instant began = now;
    std::ranges::shuffle(askers, random);
    starts();
    for (const JobId parent : askers) {
      length_of[lease(parent)] = parents.at(parent);
      pass(1us);
    }
    for (std::multimap<Instant, JobId> ends;; ends.erase(ends.begin())) {
      for (const JobId id : starts()) ends.emplace(job(id).since + length_of.at(id), id);
      if (ends.empty()) break;
      pass(ends.begin()->first - now);
      end(ends.begin()->second);
    }
    EXPECT_LT(now - began, 5100ms) << "seed " << seed;
    for (const auto& [parent, length] : parents) end(parent);
  }
}

TEST_F(Requests, AServersThreadsDoNotTakeTheSlotThatAHolderHasLent) {
  configure_all({{}, {.name = "web"}, {.name = "cache"}});
  const JobId server = submit({.pool = "web"});
  const JobId holder = lease(server);
  lease(holder, "cache");
  starts();
  const JobId next = lease(server);
  EXPECT_THAT(starts(), IsEmpty());
  end(holder);
  EXPECT_THAT(starts(), ElementsAre(next));
}

TEST_F(Requests, AUserKeepsTheTurnWhenALeaseGivesUpItsParentsPlace) {
  configure({.concurrency = 2});
  const auto lease_of = [&](Uid user, std::optional<JobId> parent) {
    return ask(Executor::caller, {}, parent, {.user = user});
  };
  const JobId one = lease_of(1, {});
  const JobId two = lease_of(2, {});
  pass(1s);
  const JobId running = lease_of(1, one);
  const JobId others_running = lease_of(2, two);
  const JobId first = lease_of(1, one);
  lease_of(2, two);
  starts();
  scheduler.ended(job(others_running), Ending::exited(0), now);
  end(running);
  EXPECT_EQ(starts().at(0), first);
}

TEST_F(Requests, Promise6JobsOfTwoPoolsMayEachWantALeaseOfTheOther) {
  configure_all({{}, {.name = "other"}});
  const JobId one = submit();
  const JobId two = submit({.pool = "other"});
  starts();
  const JobId first = lease(one, "other");
  const JobId second = lease(two);
  EXPECT_THAT(starts(), testing::UnorderedElementsAre(first, second));
}

TEST_F(Requests, AnOverdueLeaseCountsOnceAndKeepsItsSlot) {
  configure({.timeout = 1s, .breaker = BreakerSpec{.min_jobs = 2}});
  const JobId held = lease();
  pass(2s);
  EXPECT_EQ(pool().active(), 1);
  end(held);
  EXPECT_EQ(outcomes.at(held), Outcome::timed_out);
  EXPECT_EQ(circuit(), Circuit::closed);
  lease();
  pass(1s);
  EXPECT_EQ(circuit(), Circuit::open);
}

TEST_F(Requests, ExpiriesCountWhileEveryHolderHangs) {
  configure({.timeout = 10s, .breaker = BreakerSpec{.min_jobs = 3}});
  lease();
  for (int waiter = 0; waiter < 3; ++waiter) {
    EXPECT_EQ(circuit(), Circuit::closed);
    lease();
    pass(6s);
  }
  EXPECT_EQ(circuit(), Circuit::open);
}

TEST_F(Requests, WhatIsLeftOfADeadlineIsTheTimeout) {
  configure({});
  const JobId holder = submit();
  const JobId late = ask(Executor::process, 3s);
  pass(1s);
  end(holder);
  EXPECT_EQ(job(late).record.terms->timeout, 2s);
}

TEST_F(Requests, AWorkerMayFinishPastTheDeadlineUnlessItHasHung) {
  configure({});
  succeed_after(100ms);
  const JobId call = ask(Executor::worker, 50ms);
  EXPECT_EQ(job(call).record.terms->timeout, 400ms);
  pass(50ms);
  EXPECT_EQ(outcomes.at(call), Outcome::timed_out);
  EXPECT_THAT(released, ElementsAre(last_wait));
  EXPECT_EQ(pool().active(), 1);
  end(call);
  EXPECT_EQ(job(ask(Executor::worker, 1s)).record.terms->timeout, 1s);
}

TEST_F(Requests, ARequestThatHasBegunGoesBeforeOlderOnes) {
  configure({});
  const JobId holder = submit();
  const std::vector<JobId> parts = fan_out(2, 1min);
  const JobId call = ask(Executor::worker);
  for (const JobId id : {holder, parts[0], parts[1]}) end(id);
  EXPECT_THAT(starts(), ElementsAre(holder, parts[0], parts[1], call));
}

TEST_F(Requests, WithoutADeadlineItTakesTurns) {
  configure({});
  const std::vector<JobId> parts = fan_out(2);
  const JobId call = ask(Executor::worker);
  end(parts[0]);
  EXPECT_THAT(starts(), ElementsAre(parts[0], call));
  pass(1h);
  EXPECT_FALSE(outcomes.contains(parts[1]));
}

TEST_F(Requests, AFanOutThatHasNotBegunExpiresWhole) {
  configure({.queue = 1});
  submit();
  fan_out(40);
  EXPECT_THAT(fan_out(2), IsEmpty());
  pass(5s);
  EXPECT_EQ(outcomes.size(), 40);
  EXPECT_EQ(pool().bounded(), 0);
}

TEST_F(Requests, HangsOpenTheBreakerHoweverBusyThePoolWas) {
  configure({.timeout = 1s, .breaker = BreakerSpec{.min_jobs = 3}});
  for (int job = 0; job < 1000; ++job) end(submit());
  time_out();
  time_out();
  end(submit());
  time_out();
  time_out();
  EXPECT_EQ(circuit(), Circuit::closed);
  time_out();
  EXPECT_EQ(circuit(), Circuit::open);
}

TEST_F(Requests, OrHoweverQuiet) {
  configure({.timeout = 1s, .breaker = BreakerSpec{.min_jobs = 3}});
  for (int job = 0; job < 3; ++job) {
    EXPECT_EQ(circuit(), Circuit::closed);
    pass(1h);
    time_out();
  }
  EXPECT_EQ(circuit(), Circuit::open);
}

TEST_F(Requests, ACallersOwnTimeoutCountsOnlyWellPastTheUsualTime) {
  configure({.breaker = BreakerSpec{.min_jobs = 2}});
  time_out(1min);
  succeed_after(100ms);
  time_out(399ms);
  EXPECT_EQ(circuit(), Circuit::closed);
  time_out(400ms);
  EXPECT_EQ(circuit(), Circuit::open);
}

TEST_F(Requests, AProbeWithTheCallersFaultIsReplaced) {
  configure({.breaker = BreakerSpec{.min_jobs = 1}});
  fail_one();
  pass(30s);
  end(submit(), Ending::exited(65));
  EXPECT_EQ(circuit(), Circuit::half_open);
  end(submit());
  EXPECT_EQ(circuit(), Circuit::closed);
}

}  // namespace
}  // namespace bulkhead::policy
