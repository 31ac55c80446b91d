#include "common/base/sorted_list.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace bulkhead {
namespace {

TEST(SortedList, AgreesWithASetWhileItGrowsAndDrains) {
  std::minstd_rand random(1);
  SortedList<unsigned, std::less<>> list;
  std::set<unsigned> set;
  const auto compare = [&](unsigned key) {
    ASSERT_EQ(list.size(), set.size());
    ASSERT_EQ(list.count_before(key), std::distance(set.begin(), set.lower_bound(key)));
    std::vector<unsigned> rest;
    for (auto value = list.lower_bound(key); value != list.end(); ++value) rest.push_back(*value);
    ASSERT_EQ(rest, std::vector(set.lower_bound(key), set.end()));
  };
  for (unsigned step = 0; step < 30'000; ++step) {
    const bool grows = step % 10'000 < 4000;
    const unsigned key = step % 3 == 0 ? step : static_cast<unsigned>(random() % 30'000);
    if (grows && set.insert(key).second) list.insert(key);
    if (!grows && !set.empty()) {
      const unsigned victim = key > *set.rbegin() ? *set.begin() : *set.lower_bound(key);
      ASSERT_EQ(list.take(victim), set.extract(victim).value());
    }
    if (step % 97 == 0) compare(key);
  }
  EXPECT_TRUE(list.empty() && list.begin() == list.end());
}

}  // namespace
}  // namespace bulkhead
