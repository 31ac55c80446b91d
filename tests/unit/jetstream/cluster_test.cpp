#include "cluster/jetstream/cluster.hpp"

#include <gtest/gtest.h>

namespace bulkhead::cluster {
namespace {

constexpr WallTime kNoon{12h};

State held(unsigned retries) {
  State state = first_state({.argv = {"true"}, .queue_timeout = 1min, .retries = retries, .submitted_at = kNoon});
  take(state, {.host = "a", .timeout = 1min, .renewed_at = kNoon});
  return state;
}

TEST(Register, OfThoseThatFollowOneStateTheFirstCountsHoweverLateTheOthersCome) {
  Version current;
  const auto after = [&](Sequence sequence, Sequence follows) {
    current.consider({sequence, {.follows = follows}});
    return current.sequence;
  };
  EXPECT_EQ(after(5, 0), 5);
  EXPECT_EQ(after(6, 0), 5);
  EXPECT_EQ(after(7, 5), 7);
  EXPECT_EQ(after(8, 0), 7);
  EXPECT_EQ(after(9, 5), 7);
}

TEST(States, AJobThatIsHandedBackHasNotStartedAndCanStillExpire) {
  State state = held(0);
  EXPECT_FALSE(settle(state, kNoon + 1h));
  hand_back(state);
  EXPECT_FALSE(settle(state, kNoon + 1min - 1us));
  EXPECT_TRUE(settle(state, kNoon + 1min));
  EXPECT_EQ(state.job.outcome, Outcome::expired);
  EXPECT_EQ(state.job.started_at, std::nullopt);
}

TEST(States, AHostThatStopsPassesOnOnlyAJobWithRetriesThatNobodyHasCancelled) {
  const auto outcome_of = [](State state) {
    finish(state, {.attempts = 1, .outcome = Outcome::cancelled, .exit_code = exit_status::kCancelled}, kNoon);
    return state.job.outcome;
  };
  State unwanted = held(1);
  unwanted.cancelled_by = "alice";
  EXPECT_EQ(outcome_of(held(1)), std::nullopt);
  EXPECT_EQ(outcome_of(held(0)), Outcome::cancelled);
  EXPECT_EQ(outcome_of(unwanted), Outcome::cancelled);
}

TEST(States, ACancelWaitsForTheHostUntilItsTimeout) {
  State state = held(0);
  state.cancelled_by = "alice";
  EXPECT_FALSE(settle(state, kNoon + 1min));
  EXPECT_TRUE(settle(state, kNoon + 1min + 1us));
  EXPECT_EQ(state.job.reason, "cancelled by alice");
}

TEST(States, AHolderRestoresItsStateOnlyOverOneThatHasLedToIt) {
  const State taken = held(0);
  State renewed = taken;
  renew(renewed, std::nullopt, kNoon);
  EXPECT_TRUE(could_lead_to(State(), renewed));
  EXPECT_TRUE(could_lead_to(taken, renewed));
  EXPECT_FALSE(could_lead_to(renewed, taken));

  State elsewhere = taken;
  elsewhere.hold->host = "b";
  State unwanted = taken;
  unwanted.cancelled_by = "alice";
  State ended = taken;
  end_as(ended, Ending::lost("gone"), kNoon);
  for (const State& other : {elsewhere, unwanted, ended}) EXPECT_FALSE(could_lead_to(other, renewed));
}

TEST(States, AbridgingCutsTheLongestTextFirstAndComesToAnEnd) {
  State state = held(0);
  state.job.note = std::string(4000, 'n');
  state.job.reason = std::string(400, 'r');
  EXPECT_TRUE(abridge(state));
  EXPECT_TRUE(state.job.note->ends_with("n..."));
  EXPECT_EQ(state.job.reason->size(), 400);
  while (abridge(state)) continue;
  EXPECT_LT(state.job.note->size() + state.job.reason->size(), 160);
  EXPECT_EQ(state.job.command, "true");
}

TEST(Access, OnlyLoopbackDoesWithoutTls) {
  for (const char* urls : {"nats://127.0.0.1:4222", "localhost", "nats://[::1]:1, tls://a.example", "127.9.9.9/"}) {
    EXPECT_TRUE(check_private(urls)) << urls;
  }
  for (const char* urls : {"nats://a.example", "127.0.0.1,192.0.2.1", "nats://127.0.0.1.example",
                           "127.0.0.1:1@a.example", "nats://a.example:4222/127.0.0.1"}) {
    EXPECT_FALSE(check_private(urls)) << urls;
  }
}

}  // namespace
}  // namespace bulkhead::cluster
