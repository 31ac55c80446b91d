#include "common/base/shared.hpp"

#include <gtest/gtest.h>

#include "common/base/shared_text.hpp"

namespace bulkhead {
namespace {

TEST(Shared, AnEditChangesNoCopy) {
  Shared<int> first = 7;
  const Shared<int> second = first;
  EXPECT_EQ(&*first, &*second);
  first.edit() = 8;
  EXPECT_EQ(*first, 8);
  EXPECT_EQ(*second, 7);

  Shared<int> plain;
  plain.edit() = 7;
  EXPECT_EQ(plain, second);
  EXPECT_EQ(*Shared<int>(), 0);
}

TEST(SharedText, ACopyOutlastsItsOriginalAndKeepsEveryByte) {
  const std::string bytes("a\0b", 3);
  SharedText original = bytes;
  const SharedText copy = original;
  EXPECT_EQ(copy.view().data(), original.view().data());
  original = "";
  EXPECT_TRUE(original.empty());
  EXPECT_EQ(text("{}{}", copy, original), bytes);
}

}  // namespace
}  // namespace bulkhead
