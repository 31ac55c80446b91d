#include <gmock/gmock.h>

#include "cli/batch/items.hpp"
#include "cli/output/progress_bar.hpp"

namespace bulkhead::client {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The input comes a byte at a time. An error is the last item.
std::vector<std::string> items_of(std::string_view input) {
  Items items('\n');
  std::vector<std::string> all;
  for (std::size_t place = 0; place <= input.size(); ++place) {
    place < input.size() ? items.add(input.substr(place, 1)) : items.end();
    auto next = items.next();
    for (; next && *next; next = items.next()) all.push_back((*next)->arguments);
    if (next) continue;
    all.push_back(next.error().message);
    break;
  }
  return all;
}

TEST(Items, LinesReadTheSameHoweverTheyWereSaved) {
  for (const char* input : {"a\nb c\n", "a\nb c", "a\r\nb c\r\n",
                            "\xef\xbb\xbf"
                            "a\n\n \nb c\n\n"}) {
    EXPECT_THAT(items_of(input), ElementsAre("a", "b c"));
  }
}

TEST(Items, BlankLinesCountTowardsNumbersAndGroups) {
  Items items('\n', 2);
  items.add("a\n\n\n \nb\nc\nd");
  items.end();
  std::vector<std::string> all;
  while (!items.is_exhausted()) {
    const Item item = **items.next();
    all.push_back(std::to_string(item.number) + ":" + item.label());
  }
  EXPECT_THAT(all, ElementsAre("1:a", "3:b c", "4:d"));
}

TEST(Items, WhatIsAmbiguousIsNamed) {
  EXPECT_THAT(items_of("a\rb\r"), ElementsAre(HasSubstr("bare CR")));
  EXPECT_THAT(items_of(std::string("a\nb\0c\n", 6)), ElementsAre("a", HasSubstr("line 2 holds a NUL")));
}

TEST(Items, OneThatIsTooLongIsRefusedBeforeItsEnd) {
  Items items('\n');
  items.add(std::string(2 * Items::kLongest, 'x'));
  EXPECT_THAT(items.next().error().message, HasSubstr("longer than 131071"));
}

TEST(Progress, EstimatesTheTimeLeftAndFitsAnyWidth) {
  const BatchProgress progress{.done = 25, .failed = 2, .total = 100, .exact = true, .elapsed = 10s};
  EXPECT_EQ(draw_progress(progress, 45), "[###---------] 25/100 25%, 2 failed, ETA 30s");
  for (std::size_t columns = 1; columns < 100; ++columns) EXPECT_LT(draw_progress(progress, columns).size(), columns);
}

}  // namespace
}  // namespace bulkhead::client
