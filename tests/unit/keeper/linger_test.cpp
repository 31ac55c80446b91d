#include "keeper/launch/linger.hpp"

#include <gmock/gmock.h>

namespace bulkhead::keeper {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr pid_t kSession = 10;

class Lingering : public testing::Test {
 protected:
  os::ProcessActivity& add(pid_t pid, pid_t session = kSession, pid_t parent = 1) {
    return processes.emplace_back(
        os::ProcessActivity{{.pid = pid, .parent = parent, .session = session, .name = "tee"}});
  }

  // Looks every 100 ms, after `step`, until all are ended. Returns how long that took.
  Duration until_ended(const std::function<void()>& step = [] {}) {
    const Instant start = now;
    for (orders = linger.review(processes, circumstances, now); !orders.end_all;) {
      step();
      orders = linger.review(processes, circumstances, now += 100ms);
    }
    return now - start;
  }

  Instant now{1h};
  Linger linger{{kSession, 1min, 5s}, now};
  Processes processes;
  Linger::Circumstances circumstances;
  Linger::Orders orders;
};

TEST_F(Lingering, TheIdleAreEndedAfterTwoSecondsAndNamed) {
  add(11);
  EXPECT_EQ(until_ended(), 2s);
  EXPECT_FALSE(orders.verdict);
  EXPECT_THAT(linger.leftovers()->description, HasSubstr("'tee' (pid 11, idle)"));
}

TEST_F(Lingering, FourPercentOfACpuIsIdle) {
  add(11);
  EXPECT_EQ(until_ended([&] { processes[0].cpu += 4ms; }), 2s);
}

TEST_F(Lingering, SixPercentIsWorkWhichTimesOut) {
  add(11);
  EXPECT_EQ(until_ended([&] { processes[0].cpu += 6ms; }), 1min);
  EXPECT_EQ(orders.verdict->outcome, Outcome::timed_out);
}

TEST_F(Lingering, OneThatGetsNoCpuButWantsOneIsNotIdle) {
  add(11).runnable = true;
  EXPECT_EQ(until_ended(), 1min);
}

TEST_F(Lingering, ASuspendedJobIsNotIdle) {
  add(11).state = 'T';
  circumstances.suspended = true;
  EXPECT_EQ(until_ended(), 1min);
}

TEST_F(Lingering, ADaemonGetsItsGraceAndItsWorkDoesNotCount) {
  add(11);
  add(12, 12).waits_in_io = true;
  add(13, 13, 11);  // It has a session of its own, but is the child of one that has not.
  EXPECT_THAT(linger.review(processes, {}, now).terminate, ElementsAre(12));
  processes[0].written = 1;
  EXPECT_THAT(linger.review(processes, {}, now += 5s).kill, ElementsAre(12));
  EXPECT_EQ(until_ended(), 2s);
  EXPECT_EQ(linger.leftovers()->count, 3);
}

TEST_F(Lingering, ATimeoutThatFindsNobodyLeavesTheJobItsStatus) {
  circumstances.interruption = Ending::decided(Outcome::timed_out, "timed out");
  EXPECT_EQ(until_ended(), 0s);
  EXPECT_FALSE(orders.verdict);
  EXPECT_FALSE(linger.leftovers());
}

TEST_F(Lingering, ManyAreCountedAndFewNamed) {
  for (pid_t pid = 11; pid < 1011; ++pid) add(pid);
  until_ended();
  EXPECT_EQ(linger.leftovers()->count, 1000);
  EXPECT_THAT(linger.leftovers()->description, testing::EndsWith("and 992 more"));
}

}  // namespace
}  // namespace bulkhead::keeper
