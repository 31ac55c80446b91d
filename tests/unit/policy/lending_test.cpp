#include "stage.hpp"

namespace bulkhead::policy {
namespace {

using Link = std::pair<JobId, bool>;

std::vector<Link> links_of(const std::optional<Refusal>& refusal) {
  std::vector<Link> links;
  for (const Cycle::Link& link : std::get<Cycle>(refusal.value()).links) links.emplace_back(link.job, link.by_after);
  return links;
}

class Lending : public Stage {
 protected:
  // Three parents run ten tasks each, of 1 s, 3 s and 1 s. Returns when each was done.
  std::vector<Duration> three_parents(const std::array<std::string, 3>& pools) {
    const Instant begin = now;
    std::map<JobId, Duration> lengths;
    std::map<std::uint64_t, JobId> parents;
    for (const std::string& name : pools) submit({.pool = name});
    for (const JobId parent : starts()) {
      for (const JobId task : batch(10, {}, parent, pools.at(parent - 1))) lengths[task] = parent == 2 ? 3s : 1s;
      parents[last_wait] = parent;
    }
    std::vector<Duration> done(3);
    for (std::multimap<Instant, JobId> ends; outcomes.size() < 33;) {
      for (const JobId task : starts()) ends.emplace(now + lengths.at(task), task);
      const auto next = ends.extract(ends.begin());
      pass(next.key() - now);
      end(next.mapped());
      while (!released.empty()) {
        const JobId parent = parents.at(released.back());
        released.pop_back();
        done.at(parent - 1) = now - begin;
        end(parent);
      }
    }
    return done;
  }
};

TEST_F(Lending, ThreeParentsOnOnePoolWasteNoSlot) {
  configure({.concurrency = 10});
  const std::vector<Duration> done = three_parents({"main", "main", "main"});
  EXPECT_EQ(std::ranges::max(done), 5s);
  EXPECT_LE(done.front(), 3s);
}

TEST_F(Lending, ThreeParentsOnThreePoolsTakeAsLongAsOneTask) {
  configure_all({{.name = "a", .concurrency = 10}, {.name = "b", .concurrency = 10}, {.name = "c", .concurrency = 10}});
  EXPECT_THAT(three_parents({"a", "b", "c"}), ElementsAre(1s, 3s, 1s));
}

TEST_F(Lending, Promise6AChildGetsItsParentsSlotAndNoNewRootDoes) {
  configure({.queue = 1});
  submit();
  submit();
  EXPECT_EQ(run_inside(1), 3) << "the queue is full, but a child is never refused";
  EXPECT_THAT(starts(), ElementsAre(1, 3));
  end(3);
  EXPECT_THAT(released, ElementsAre(last_wait));
  EXPECT_THAT(starts(), IsEmpty());
}

TEST_F(Lending, TheLastReplyWaitsForASlotAndGoesFirst) {
  configure_all({{.name = "main"}, {.name = "other", .concurrency = 2}});
  const JobId parent = submit();
  const JobId child = run_inside(parent, {.pool = "other"});
  const std::uint64_t wait = last_wait;
  const JobId stranger = submit({.pool = "other"});
  const JobId borrower = run_inside(stranger);
  run_inside(stranger);
  starts();
  end(child);
  EXPECT_THAT(released, IsEmpty());
  end(borrower);
  EXPECT_THAT(released, testing::Contains(wait));
  EXPECT_THAT(starts(), IsEmpty());
}

TEST_F(Lending, AParentWhoseChildEndedDuringARestartStillWaitsForItsSlot) {
  configure(PoolSpec());
  for (const JobId id : {101, 102}) scheduler.restore(job(id) = {{.id = id, .pool = "main"}}, {}, now, now);
  scheduler.waits().seal(open_wait(101));
  settle();
  EXPECT_THAT(released, IsEmpty());
  end(102);
  EXPECT_THAT(released, ElementsAre(last_wait));
}

TEST_F(Lending, NeedPassesThroughAfter) {
  configure(PoolSpec());
  submit();
  submit();
  submit({.terms = Terms{.after = {2}}});
  EXPECT_FALSE(watch(1, 3));
  settle();
  EXPECT_THAT(starts(), ElementsAre(1, 2));
}

TEST_F(Lending, Promise6AnItemMayWaitForALaterItem) {
  configure(PoolSpec());
  batch(3);
  EXPECT_FALSE(watch(1, 3));
  settle();
  EXPECT_THAT(starts(), ElementsAre(1, 3));
}

TEST_F(Lending, ACycleIsRefusedAndNamed) {
  configure({.concurrency = 2});
  submit();
  submit();
  submit({.terms = Terms{.after = {1}}});
  EXPECT_FALSE(watch(2, 3));
  EXPECT_THAT(links_of(watch(1, 2)), ElementsAre(Link(2, false), Link(3, false), Link(1, true)));
}

// Each is found from its own end, since the other has too many ways to go.
TEST_F(Lending, ACycleIsFoundFromEitherEnd) {
  for (const bool waiter_has_many : {true, false}) {
    configure({.concurrency = 1000, .queue = 1000});
    const JobId waiter = submit();
    std::vector<JobId> many(200);
    for (JobId& id : many) id = waiter_has_many ? submit({.terms = Terms{.after = {waiter}}}) : submit();
    const JobId between = submit({.terms = Terms{.after = {waiter}}});
    if (waiter_has_many) many.clear();
    many.push_back(between);
    const JobId awaited = submit({.terms = Terms{.after = many}});
    EXPECT_THAT(links_of(watch(waiter, awaited)),
                ElementsAre(Link(awaited, false), Link(between, true), Link(waiter, true)));
  }
}

TEST_F(Lending, AParentThatEndsCancelsItsOwnChildrenOnly) {
  configure({.concurrency = 2});
  submit();
  const JobId detached = submit();
  EXPECT_FALSE(watch(1, detached));
  const JobId child = run_inside(1);
  end(1, kTimedOut);
  EXPECT_THAT(stopped, ElementsAre(child));
}

}  // namespace
}  // namespace bulkhead::policy
