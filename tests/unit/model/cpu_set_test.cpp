#include "common/model/cpu_set.hpp"

#include <gtest/gtest.h>

namespace bulkhead {
namespace {

std::string reread(std::string_view list) {
  const Result<CpuSet> set = CpuSet::parse(list);
  return set ? set->to_string() : set.error().message;
}

TEST(CpuSet, ReadsAndWritesTheKernelsFormat) {
  EXPECT_EQ(reread("0-3,8\n"), "0-3,8");
  EXPECT_EQ(reread("8, 1 - 2, 0,2,3"), "0-3,8");
  EXPECT_EQ(reread("010,8191"), "10,8191");
  EXPECT_EQ(reread("\n"), "");
  EXPECT_EQ(CpuSet({3, 1, 3}).numbers(), (std::vector<unsigned>{1, 3}));
}

TEST(CpuSet, RefusesWhatIsNoList) {
  EXPECT_EQ(reread("3-1"), "the range '3-1' runs backwards");
  EXPECT_EQ(reread("0-8192"), "there is no CPU 8192");
  for (const char* bad : {"a", "-1", "1-", "1-2-3", "1 2", "1.5", "0x1", "4294967296"}) {
    EXPECT_FALSE(CpuSet::parse(bad)) << bad;
  }
}

TEST(CpuSet, Combines) {
  const CpuSet low({0, 1, 2});
  const CpuSet high({2, 3});
  EXPECT_EQ((low | high).to_string(), "0-3");
  EXPECT_EQ((low & high).to_string(), "2");
  EXPECT_EQ((low - high).to_string(), "0-1");
}

}  // namespace
}  // namespace bulkhead
