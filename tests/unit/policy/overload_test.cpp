// Whole workloads on the fake clock.
#include "stage.hpp"

namespace bulkhead::policy {
namespace {

class Overload : public Stage {
 protected:
  static constexpr unsigned kSlots = 2;

  struct Request {
    Instant sent;
    std::vector<JobId> jobs;
  };

  void SetUp() override { configure({.concurrency = kSlots}); }

  // Lets a millisecond pass, in which jobs that have run for `work_` succeed.
  void tick() {
    for (const JobId id : starts()) running_.push_back(id);
    pass(1ms);
    while (!running_.empty() && now - job(running_.front()).since >= work_) {
      finished_[running_.front()] = now;
      end(running_.front());
      running_.pop_front();
    }
  }

  // The share of the capacity that whole requests got within 250 ms, with arrivals at random for five seconds.
  double goodput(double load, std::size_t parts, std::optional<Duration> deadline = {}) {
    const double capacity = kSlots / in_seconds(work_) / static_cast<double>(parts);
    std::vector<Request> requests;
    for (int step = 0; step < 5000; ++step, tick()) {
      if (!std::bernoulli_distribution(load * capacity / 1000)(random_)) continue;
      requests.push_back({now, parts > 1 ? fan_out(parts, deadline) : std::vector{ask(Executor::worker, deadline)}});
    }
    const auto is_good = [&](const Request& request) {
      return !request.jobs.empty() && std::ranges::all_of(request.jobs, [&](JobId id) {
        return finished_.contains(id) && outcomes[id] == Outcome::succeeded && finished_[id] - request.sent <= 250ms;
      });
    };
    return static_cast<double>(std::ranges::count_if(requests, is_good)) / (5 * capacity);
  }

  [[nodiscard]] std::ptrdiff_t expiries() const {
    return std::ranges::count(outcomes, Outcome::expired, [](const auto& entry) { return entry.second; });
  }

  Duration work_ = 20ms;
  std::minstd_rand random_{1};  // NOLINT(*-msc51-cpp, cert-msc32-c)
  std::deque<JobId> running_;
  std::map<JobId, Instant> finished_;
};

TEST_F(Overload, CallsKeepTheirGoodput) { EXPECT_GT(goodput(2.5, 1), 0.95); }
TEST_F(Overload, AlsoUnderSlightOverload) { EXPECT_GT(goodput(1.3, 1), 0.9); }
TEST_F(Overload, AlsoWithADeadlineThatKeepsTheQueueYoung) { EXPECT_GT(goodput(2.5, 1, 100ms), 0.9); }
TEST_F(Overload, FanOutsFinishWhole) { EXPECT_GT(goodput(2.5, 5, 250ms), 0.9); }

TEST_F(Overload, AlsoWhenTheQueueIsFull) {
  configure({.concurrency = kSlots, .queue = 40});
  EXPECT_GT(goodput(2.5, 1), 0.9);
}

TEST_F(Overload, ThoseWhoLoseAreToldWithinASecond) {
  goodput(2.5, 1);
  goodput(2.5, 1);
  EXPECT_LE(pool().oldest_wait(now), 1s);
}

TEST_F(Overload, WithQueueTimeoutNoneAllWaitInOrder) {
  configure({.concurrency = kSlots, .waits_are_unbounded = true});
  EXPECT_LT(goodput(2.5, 1), 0.2);
  EXPECT_EQ(expiries(), 0);
}

TEST_F(Overload, ABurstIsAbsorbedInOrder) {
  for (int call = 0; call < 200; ++call, tick()) ask(Executor::worker);
  while (!pool().empty()) tick();
  EXPECT_EQ(finished_.size(), 200);
  EXPECT_TRUE(std::ranges::is_sorted(finished_, {}, [](const auto& entry) { return entry.second; }));
}

TEST_F(Overload, CallersWhoEachWaitForTheirReplyAllGetTheirTurn) {
  work_ = 50ms;
  std::vector<JobId> callers;
  for (int step = 0; step < 15'000; ++step, tick()) {
    if (step % 30 == 0 && callers.size() < 32) callers.push_back(ask(Executor::worker));
    for (JobId& id : callers) {
      if (outcomes.contains(id)) id = ask(Executor::worker);
    }
  }
  EXPECT_EQ(expiries(), 0);
  EXPECT_LE(pool().oldest_wait(now), 1s);
}

TEST_F(Overload, JobsAreNotStarvedByNewerCalls) {
  goodput(2.5, 1);
  const JobId patient = submit();
  goodput(2.5, 1);
  EXPECT_TRUE(finished_.contains(patient));
}

}  // namespace
}  // namespace bulkhead::policy
