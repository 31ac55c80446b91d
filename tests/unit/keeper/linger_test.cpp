#include "keeper/launch/linger.hpp"

#include <gmock/gmock.h>

namespace bulkhead::keeper {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr pid_t kSession = 10;

class OtherProcesses : public testing::Test {
 protected:
  void add(pid_t pid, pid_t session = kSession, pid_t parent = 1) {
    processes.push_back({.pid = pid, .parent = parent, .session = session, .name = "tee"});
  }

  Linger::Orders review_after(Duration time) { return linger.review(processes, interruption, start + time); }

  Instant start{1h};
  Linger linger{{kSession, 1min, 5s}, start};
  Processes processes;
  std::optional<Ending> interruption;
};

TEST_F(OtherProcesses, AreAwaitedUntilTheLingerIsOverAndThenTimeTheJobOut) {
  add(11);
  EXPECT_FALSE(review_after(59s).end_all);
  const Linger::Orders orders = review_after(1min);
  EXPECT_TRUE(orders.end_all);
  EXPECT_EQ(orders.verdict->outcome, Outcome::timed_out);
  EXPECT_THAT(linger.leftovers()->description, HasSubstr("'tee' (pid 11, still running)"));
}

TEST_F(OtherProcesses, AreNamedOnceAfterASecondAlsoAcrossAnUpgrade) {
  add(11);
  EXPECT_FALSE(review_after(999ms).remark);
  EXPECT_FALSE(linger.leftovers());
  EXPECT_EQ(linger.next_review(), start + 1s);
  EXPECT_THAT(*review_after(1s).remark, AllOf(HasSubstr("'tee' (pid 11)"), HasSubstr("--leftovers kill")));
  linger = Linger({kSession, 1min, 5s}, linger.save());
  EXPECT_FALSE(review_after(2s).remark);
  EXPECT_EQ(linger.next_review(), start + 1min);
  EXPECT_EQ(linger.leftovers()->count, 0);
}

TEST_F(OtherProcesses, AreEndedAtOnceWithoutALingerAndLeaveTheJobItsStatus) {
  linger = Linger({kSession, std::nullopt, 5s}, start);
  add(11);
  const Linger::Orders orders = review_after(0s);
  EXPECT_TRUE(orders.end_all);
  EXPECT_FALSE(orders.verdict);
  EXPECT_EQ(linger.leftovers()->count, 1);
}

TEST_F(OtherProcesses, ADaemonGetsItsGraceAndLeavesTheJobItsStatus) {
  add(11);
  add(12, 12);
  add(13, 13, 11);  // It has a session of its own, but is the child of one that has not.
  EXPECT_THAT(review_after(0s).terminate, ElementsAre(12));
  EXPECT_THAT(review_after(5s).kill, ElementsAre(12));
  processes = {processes[1]};
  const Linger::Orders orders = review_after(6s);
  EXPECT_TRUE(orders.end_all);
  EXPECT_FALSE(orders.verdict);
  EXPECT_EQ(linger.leftovers()->count, 1);
}

TEST_F(OtherProcesses, ATimeoutDecidesTheOutcomeOnlyIfItFindsOne) {
  interruption = Ending::decided(Outcome::timed_out, "timed out");
  EXPECT_FALSE(review_after(0s).verdict);
  add(11);
  EXPECT_EQ(review_after(0s).verdict, interruption);
}

TEST_F(OtherProcesses, ManyAreCountedAndFewNamed) {
  for (pid_t pid = 11; pid < 1011; ++pid) add(pid);
  EXPECT_THAT(*review_after(1s).remark, HasSubstr("and 992 more"));
  EXPECT_TRUE(review_after(1min).end_all);
  EXPECT_EQ(linger.leftovers()->count, 1000);
  EXPECT_THAT(linger.leftovers()->description, testing::EndsWith("and 992 more"));
}

}  // namespace
}  // namespace bulkhead::keeper
