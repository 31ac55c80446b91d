// BULKHEAD_SEEDS sets how many worlds run, and BULKHEAD_SEED the first of them. A single world tells its story.
#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>

#include "common/base/format.hpp"
#include "common/base/units.hpp"
#include "trace.hpp"
#include "world.hpp"

namespace bulkhead::simulation {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? parse_integer<std::uint64_t>(value).value() : otherwise;
}

constexpr int kMostFailures = 20;

std::string last_words;  // For a broken invariant, which aborts.

TEST(Simulation, KeepsThePromises) {
  std::signal(SIGABRT, [](int) { std::ignore = ::write(STDERR_FILENO, last_words.data(), last_words.size()); });
  const std::uint64_t first = setting("BULKHEAD_SEED", 1);
  const std::uint64_t seeds = setting("BULKHEAD_SEEDS", 1000);
  is_tracing = seeds == 1;
  Tally tally{};
  for (std::uint64_t seed = first; seed < first + seeds; ++seed) {
    last_words = text("repeat it with BULKHEAD_SEED={} BULKHEAD_SEEDS=1\n", seed);
    EXPECT_NO_THROW(World(seed, tally).run()) << last_words;
    if (testing::UnitTest::GetInstance()->current_test_info()->result()->total_part_count() == kMostFailures) return;
  }
  if (seeds < 100) return;
  for (const Feat feat : kValues<Feat>) {
    EXPECT_GT(tally[feat], seeds / 20) << "the worlds are too tame to prove much of " << name_of(feat);
  }
}

}  // namespace
}  // namespace bulkhead::simulation
