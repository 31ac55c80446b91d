#include "model/item_command.hpp"

#include <gmock/gmock.h>

#include "base/text.hpp"

namespace bulkhead {
namespace {

std::string filled(const Words& command, std::string_view item, std::size_t limit = 1000) {
  return join(ItemCommand::parse(command)->fill(item, 7, limit).split(), "|");
}

TEST(ItemCommand, HasTheReplacementStringsOfParallel) {
  const Words all{"{}", "{.}", "{/}", "{//}", "{/.}", "{#}"};
  EXPECT_EQ(filled(all, "a.d/b.tar.gz"), "a.d/b.tar.gz|a.d/b.tar|b.tar.gz|a.d|b.tar|7");
  EXPECT_EQ(filled(all, "a.d/b"), "a.d/b|a.d/b|b|a.d|b|7");
  EXPECT_EQ(filled(all, "b"), "b|b|b|.|b|7");
  EXPECT_EQ(filled(all, "/b/"), "/b/|/b/||/||7");
}

TEST(ItemCommand, AppendsTheItemOnlyWhereNothingIsReplaced) {
  EXPECT_EQ(filled({"echo", "{x}", "${#}", "${1/}"}, "{}"), "echo|{x}|${#}|${1/}|{}");
  EXPECT_EQ(filled({"echo", "{#}"}, "a"), "echo|7");
}

TEST(ItemCommand, RefusesWhatWouldBeTheSameForEveryItem) {
  for (const char* word : {"{%}", "{1.}.bak", "{= s/a/b/ =}"}) EXPECT_FALSE(ItemCommand::parse({"cp", word})) << word;
}

TEST(ItemCommand, StopsJustPastTheLimit) {
  std::string many;
  for (int count = 0; count < 60'000; ++count) many += "{}";
  EXPECT_EQ(filled({many}, std::string(100'000, 'x'), 500).size(), 501);
}

TEST(ItemCommand, KnowsWhetherTheProgramDependsOnTheItem) {
  EXPECT_TRUE(ItemCommand::parse({"gzip"})->has_fixed_program());
  EXPECT_TRUE(ItemCommand::parse({"gzip", "{}"})->has_fixed_program());
  EXPECT_FALSE(ItemCommand::parse({"./{/}", "x"})->has_fixed_program());
}

}  // namespace
}  // namespace bulkhead
