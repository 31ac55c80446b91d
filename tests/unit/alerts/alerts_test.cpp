#include "../policy/stage.hpp"
#include "core/alerts/board.hpp"
#include "core/alerts/pressure.hpp"

namespace bulkhead::alerts {
namespace {

using policy::Rates;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Alerts : public policy::Stage {
 protected:
  std::vector<Alert> raised;
  std::vector<AlertKind> cleared;

 private:
  void after_round(const policy::Effects& effects) override {
    for (const policy::Effect& effect : effects) {
      if (const auto* rejected = std::get_if<Rejected>(&effect)) board_.note_rejection(*rejected, now);
    }
    review_at_ = board_.review_all(now);
    for (const Change& change : board_.take_changes()) {
      std::visit(Overloaded{[this](const Alert& alert) { raised.push_back(alert); },
                            [this](const Cleared& alert) { cleared.push_back(alert.kind); }},
                 change);
    }
  }

  [[nodiscard]] Instant deadline() const override { return std::min(scheduler.deadline(), review_at_); }

  Board board_{scheduler.pools()};
  Instant review_at_ = kNever;
};

TEST_F(Alerts, AnOpenCircuitIsOneAlertUntilAProbeSucceeds) {
  configure({.breaker = BreakerSpec{.min_jobs = 1}});
  for (int probes = 0; probes < 3; ++probes, pass(30s)) fail_one();
  ASSERT_EQ(raised.size(), 1);
  EXPECT_EQ(raised[0].kind, AlertKind::circuit_open);
  end(submit());
  EXPECT_THAT(cleared, ElementsAre(AlertKind::circuit_open));
}

TEST_F(Alerts, StarvationComesAtAlertAfterWithItsHoldersAndClearsOnce) {
  configure({.concurrency = 2});
  for (int jobs = 0; jobs < 3; ++jobs) submit();
  pass(30s - 1us);
  EXPECT_THAT(raised, IsEmpty());
  pass(1us);
  EXPECT_EQ(raised.at(0).kind, AlertKind::starvation);
  EXPECT_THAT(raised.at(0).holders, ElementsAre(1, 2));
  pass(1h);
  end(1);
  EXPECT_EQ(raised.size(), 1);
  EXPECT_THAT(cleared, ElementsAre(AlertKind::starvation));
}

TEST_F(Alerts, AWaitThatHoversAtTheLimitDoesNotFlap) {
  configure(PoolSpec());
  for (JobId job = 1; job < 50; ++job, pass(10s + 1ms)) {
    submit();
    if (job > 4) end(job - 4);
  }
  EXPECT_EQ(raised.size(), 1);
  EXPECT_THAT(cleared, IsEmpty());
}

TEST_F(Alerts, AJobThatWaitsForAnotherToSucceedIsNotStarving) {
  configure(PoolSpec());
  submit({.terms = Terms{.after = {submit()}}});
  pass(1h);
  EXPECT_THAT(raised, IsEmpty());
}

TEST_F(Alerts, ABatchThatWaitsOnlyForItselfRaisesNone) {
  configure({.concurrency = 2});
  for (const JobId item : batch(10)) {
    pass(1h);
    end(item);
  }
  EXPECT_THAT(raised, IsEmpty());
}

TEST_F(Alerts, ContentionIsABatchThatHasBegunAndWaitsBehindOthers) {
  configure(PoolSpec());
  batch(10, {.id = 77});
  for (JobId item = 1; item < 9; ++item) end(item);
  const JobId other = submit();
  end(9);
  pass(30s);
  ASSERT_EQ(raised.size(), 1);
  EXPECT_EQ(raised[0].kind, AlertKind::contention);
  EXPECT_THAT(raised[0].finding.cause, HasSubstr("batch 77 has 9 of 10 items done"));
  EXPECT_THAT(raised[0].holders, ElementsAre(other));
}

TEST_F(Alerts, ABatchThatHasNotBegunStarvesAndThatWaitIsNoContention) {
  configure({.concurrency = 2});
  submit();
  submit();
  batch(10);
  pass(30s);
  end(1);
  pass(29s);
  ASSERT_EQ(raised.size(), 1);
  EXPECT_EQ(raised[0].kind, AlertKind::starvation);
}

TEST_F(Alerts, SaturationNeedsRejectionsThatGoOn) {
  configure({.queue = 0});
  for (int burst = 0; burst < 100; ++burst) submit();
  pass(1min);
  EXPECT_THAT(raised, IsEmpty());
  for (int second = 0; second <= 30; ++second, pass(1s)) submit();
  EXPECT_EQ(raised.at(0).kind, AlertKind::saturation);
  pass(15s);
  EXPECT_THAT(cleared, ElementsAre(AlertKind::saturation));
}

std::string cause_of(const Rates& rates, unsigned jobs = 2, std::vector<std::string> neighbours = {}) {
  const PoolSpec spec{.limits = {.cpus = CpuSet({0, 1}), .cpu_quota = 150}};
  return diagnose(rates, {spec, jobs, std::move(neighbours), false}).value_or(Finding{"none"}).cause;
}

TEST(Pressure, SaysWhatTheEvidenceShows) {
  const Rates::Stalled shut_out{0.9, 0.7};
  EXPECT_THAT(cause_of({.cpus_used = 1.5, .throttled = 0.5, .cpu = shut_out}), HasSubstr("its own cpu_quota"));
  EXPECT_THAT(cause_of({.cpus_used = 0.5, .cpu = shut_out}), HasSubstr("outside the pools"));
  EXPECT_THAT(cause_of({.cpus_used = 0.5, .cpu = shut_out}, 2, {"greedy"}), HasSubstr("other pools"));
  EXPECT_THAT(cause_of({.cpu = {{1, 0}}, .job_stall = 0.8}, 10), HasSubstr("too many jobs"));
  EXPECT_THAT(cause_of({.memory = {{0.6, 0.5}}}), HasSubstr("memory"));
  EXPECT_THAT(cause_of({.io = {{1, 0.95}}}), HasSubstr("I/O"));
}

TEST(Pressure, GivingACpuBackIsNone) {
  const PoolSpec spec{.limits = {.cpus = CpuSet({0}), .borrow = CpuSet({1, 2, 3})}};
  const auto cause = [&](const Rates& rates, unsigned jobs) {
    return diagnose(rates, {spec, jobs, {}, false}).value_or(Finding{"none"}).cause;
  };
  EXPECT_EQ(cause({.cpus_used = 1, .cpu = {{1, 0.75}}, .job_stall = 0.75}, 4), "none");
  EXPECT_EQ(cause({.cpus_used = 1, .cpu = {{1, 0.75}}, .job_stall = 0.875}, 8), "none");
  EXPECT_THAT(cause({.cpus_used = 4, .cpu = {{1, 0}}, .job_stall = 0.8}, 20), HasSubstr("20 on 4 CPUs"));
  EXPECT_THAT(cause({.cpus_used = 0.3, .cpu = {{1, 0.9}}, .job_stall = 0.9}, 4), HasSubstr("outside the pools"));
}

TEST(Pressure, APoolThatMerelyUsesItsCpusAndItsDiskHasNone) {
  EXPECT_EQ(cause_of({.cpus_used = 2, .cpu = {{1, 0.05}}, .io = {{0.7, 0.5}}, .job_stall = 0.5}, 4), "none");
}

}  // namespace
}  // namespace bulkhead::alerts
