#include <sched.h>

#include <cstdlib>

#include "configure.hpp"

namespace bulkhead::config {
namespace {

// The CPUs of each pool, in the order of the file.
std::string placed(std::string_view pools, const Topology& topology, std::string_view earlier = "") {
  const auto place = [&](std::string_view which, const std::vector<PoolSpec>& before) {
    return must(configure(text("pools: {{{}}}", which), topology, before)).pools;
  };
  std::vector<std::string> cpus;
  for (const PoolSpec& pool : place(pools, earlier.empty() ? std::vector<PoolSpec>() : place(earlier, {}))) {
    cpus.push_back(pool.limits.cpus.to_string());
  }
  return join(cpus, " ");
}

TEST(Placement, SharedPoolsGetWhatIsLeft) {
  const Config config = must(configure("pools: {a: {cpu_count: 2}, b: {cpus: 7}, c: , d: }", machine(8)));
  EXPECT_EQ(config.pools.at(0).limits, (Limits{CpuSet({5, 6}), true}));
  EXPECT_EQ(config.pools.at(0).concurrency, 2);
  EXPECT_EQ(config.spare_cpus.to_string(), "0-4");
  EXPECT_EQ(config.pools.at(2).limits, (Limits{config.spare_cpus, false}));
  EXPECT_EQ(config.pools.at(3).concurrency, 5);
  EXPECT_TRUE(must(configure("pools: {a: {cpu_count: 16}}")).spare_cpus.empty());
}

TEST(Placement, TakesWholeCoresFromTheTop) {
  EXPECT_EQ(placed("a: {cpu_count: 4}, b: {cpu_count: 2}, c: ", machine(4, 2)), "2-3,6-7 1,5 0,4");
  EXPECT_EQ(placed("a: {cpu_count: 2}, b: {cpus: 3}", machine(4, 2)), "2,6 3");
}

TEST(Placement, GivesALeftoverSiblingAwayLast) {
  EXPECT_EQ(placed("a: {cpu_count: 3}, b: {cpu_count: 2}, c: ", machine(4, 2)), "3,6-7 1,5 0,2,4");
  EXPECT_EQ(placed("a: {cpu_count: 1}, b: {cpu_count: 1}, c: ", machine(2, 2)), "3 2 0-1");
  EXPECT_EQ(placed("a: {cpu_count: 1}, b: {cpu_count: 1}, c: {cpu_count: 1}", machine(2, 2)), "3 2 1");
}

TEST(Placement, StaysOnOneNodeWhereItFits) {
  EXPECT_EQ(placed("a: {cpu_count: 3}, b: {cpu_count: 3}", machine(8, 1, 2)), "5-7 1-3");
  EXPECT_EQ(placed("a: {cpu_count: 2}, b: {cpu_count: 4}", machine(8, 1, 2)), "2-3 4-7");
  EXPECT_EQ(placed("a: {cpu_count: 6}", machine(8, 1, 2)), "2-7");
  Topology interleaved = machine(8);
  for (Topology::Core& core : interleaved.cores) core.node = core.cpus.numbers().front() % 2;
  EXPECT_EQ(placed("a: {cpu_count: 3}", interleaved), "3,5,7");
}

TEST(Placement, IsStableAcrossReloads) {
  const char* earlier = "a: {cpu_count: 2}, b: {cpu_count: 2}, s: ";
  EXPECT_EQ(placed(earlier, machine(8), earlier), "6-7 4-5 0-3");
  EXPECT_EQ(placed("b: {cpu_count: 2}", machine(8), earlier), "4-5");
  EXPECT_EQ(placed("n: {cpu_count: 3}, b: {cpu_count: 2}, a: {cpu_count: 2}", machine(8), earlier), "1-3 4-5 6-7");
  EXPECT_EQ(placed("a: {cpu_count: 3}, b: {cpu_count: 2}", machine(8), earlier), "3,6-7 4-5");
  EXPECT_EQ(placed("b: {cpu_count: 1}", machine(8), earlier), "5");
  EXPECT_EQ(placed("n: {cpus: 7}, a: {cpu_count: 2}, b: {cpu_count: 2}", machine(8), earlier), "7 3,6 4-5");
  EXPECT_EQ(placed("s: {cpu_count: 1}", machine(8), earlier), "7");
}

TEST(Placement, GrowsOnItsOwnCoreAndNode) {
  EXPECT_EQ(placed("a: {cpu_count: 2}", machine(4, 2), "a: {cpus: 1}"), "1,5");
  EXPECT_EQ(placed("a: {cpu_count: 2}", machine(8, 1, 2), "a: {cpus: 2}"), "2-3");
}

TEST(Placement, RefusesWhatDoesNotFit) {
  EXPECT_TRUE(must(configure("reserve_cpus: yes\npools: {a: {cpu_count: 15}}")).settings.reserve_cpus);
  expect_errors({
      {in_pool("cpus: 15-17"), "f:3: pools.a.cpus: CPU 16-17 is absent, offline or not ours to use; the available"},
      {"pools:\n  a: {cpus: 0-2}\n  b: {cpus: 2-3}", "f:3: pools.b.cpus: overlaps with pool 'a' (line 2) on CPU 2"},
      {"pools:\n  a: {cpu_count: 16}\n  b: {cpus: 0}", "f:2: pools.a.cpu_count: asks for 16 CPUs, but only 15 of"},
      {"pools:\n  a: {cpus: 0-15}\n  b:", "f:3: pools.b: no CPU is left to share"},
      {"reserve_cpus: true\npools:\n  a:", "f:3: pools.a: with reserve_cpus every pool needs CPUs of its own"},
      {in_pool("cpu_count: 16") + "reserve_cpus: true", "f:4: reserve_cpus: the pools take every CPU"},
  });
}

TEST(Placement, LeavesCpusThatAreSetAsideToPoolsThatNameThem) {
  Topology topology = machine(4);
  topology.set_aside = CpuSet({2, 3});
  const Config config = must(configure("pools: {a: {cpu_count: 1}, b: {}, c: {cpus: 3}}", topology));
  EXPECT_EQ(config.pools[0].limits.cpus, CpuSet({1}));
  EXPECT_EQ(config.pools[1].limits.cpus, CpuSet({0}));
  EXPECT_EQ(config.pools[2].limits.cpus, CpuSet({3}));
  EXPECT_THAT(error_of(configure("pools: {a: {cpu_count: 3}}", topology)), HasSubstr("sets CPUs 2-3 aside"));
}

TEST(Topology, FindsThisMachinesCpus) {
  const CpuSet here({static_cast<unsigned>(::sched_getcpu())});
  EXPECT_EQ(must(Topology::discover(here | CpuSet({CpuSet::kLimit - 1}))).cpus(), here);
  EXPECT_THAT(error_of(Topology::discover(CpuSet({CpuSet::kLimit - 1}))), HasSubstr("is online"));
}

TEST(Topology, GroupsSiblingsAndNodes) {
  ::setenv("HWLOC_SYNTHETIC", "numa:2 core:2 pu:2", 1);
  const Result<Topology> topology = Topology::discover(must(CpuSet::parse("1-5")));
  ::unsetenv("HWLOC_SYNTHETIC");
  std::vector<std::string> cores;
  for (const auto& [cpus, node] : must(topology).cores) cores.push_back(text("{}@{}", cpus.to_string(), node));
  EXPECT_THAT(cores, ElementsAre("1@0", "2-3@0", "4-5@1"));
}

}  // namespace
}  // namespace bulkhead::config
