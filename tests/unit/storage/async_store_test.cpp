#include "bulkheadd/storage/async_store.hpp"

#include <gmock/gmock.h>

#include <atomic>
#include <numeric>

#include "../store/scratch_folder.hpp"

namespace bulkhead::server {
namespace {

using store::Store;
using testing::ElementsAre;
using testing::HasSubstr;
using Urgency = AsyncStore::Urgency;

std::vector<int> numbers_below(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

class AsyncStoreTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(store_.open()); }

  // Alerts are kept in the order in which they were applied.
  static Result<> add(Store& store, int number) {
    return store.add_alert({.pool = std::to_string(number), .since = wall_now()});
  }

  void write(Urgency urgency, int number) {
    store_.write(
        urgency, [number](Store& store) { return add(store, number); },
        [this, number](const Result<>& result) { (result ? succeeded_ : failed_).push_back(number); });
  }

  std::vector<int> run_and_read() {
    std::vector<int> applied;
    store_.after_writes([&] {
      store_.read<std::vector<AlertSpan>>([](Store& store) { return store.alerts_since(WallTime()); },
                                          [&](Result<std::vector<AlertSpan>> alerts) {
                                            for (const AlertSpan& alert : alerts.value()) {
                                              applied.push_back(std::stoi(alert.pool));
                                            }
                                            loop_.quit();
                                          });
    });
    loop_.run();
    return applied;
  }

  store::ScratchFolder folder_;
  event::Loop loop_;
  AsyncStore store_{loop_, folder_.path()};
  std::vector<int> succeeded_;
  std::vector<int> failed_;
};

TEST_F(AsyncStoreTest, AWriteThatFailsTakesNoOtherWithIt) {
  std::string message;
  write(Urgency::now, 0);
  store_.write(
      Urgency::now,
      [](Store& store) -> Result<> {
        TRY(add(store, 1));
        return fail("its own fault");
      },
      [&](const Result<>& result) { message = result.error().message; });
  write(Urgency::insistent, 2);
  write(Urgency::lazy, 3);
  EXPECT_THAT(run_and_read(), ElementsAre(0, 2, 3));
  EXPECT_THAT(succeeded_, ElementsAre(0, 2, 3));
  EXPECT_THAT(message, HasSubstr("its own fault"));
  EXPECT_EQ(store_.error(), std::nullopt);
}

TEST_F(AsyncStoreTest, NoWritePassesAnInsistentOneThatHasFailed) {
  constexpr int kWrites = 1000;  // Several groups.
  std::atomic<bool> is_mended = false;
  store_.write(Urgency::insistent, [&](Store& store) -> Result<> {
    if (!is_mended) return Failure(Error{"the disk fails", store::kFailing});
    return add(store, 0);
  });
  for (int number = 1; number < kWrites; ++number) write(Urgency::insistent, number);
  write(Urgency::now, -1);
  store_.after_writes([&] {
    EXPECT_THAT(succeeded_, ElementsAre());
    EXPECT_THAT(store_.error().value_or(""), HasSubstr("the disk fails"));
    is_mended = true;
    write(Urgency::insistent, kWrites);
  });
  EXPECT_EQ(run_and_read(), numbers_below(kWrites + 1));
  EXPECT_THAT(failed_, ElementsAre(-1));
  EXPECT_TRUE(std::ranges::is_sorted(succeeded_));
  EXPECT_EQ(store_.error(), std::nullopt);
}

TEST_F(AsyncStoreTest, OnlyAnInsistentWriteUsesTheBallast) {
  const auto lacks_room_twice = [](int number) {
    return [number, tries = std::make_shared<int>(0)](Store& store) -> Result<> {
      if (++*tries <= 2) return Failure(store::disk_is_full());
      return add(store, number);
    };
  };
  store_.write(Urgency::insistent, lacks_room_twice(0), [&](const Result<>&) {
    EXPECT_THAT(store_.error().value_or(""), HasSubstr("the disk is full"));
    store_.write(Urgency::now, lacks_room_twice(1));
  });
  EXPECT_THAT(run_and_read(), ElementsAre(0));
}

TEST_F(AsyncStoreTest, Promise2ATurnCompletesOnlyAFewOfManyWrites) {
  constexpr int kWrites = 2000;
  std::size_t completed = 0;
  std::size_t most_at_once = 0;
  loop_.after_each_callback([&] {
    most_at_once = std::max(most_at_once, succeeded_.size() - completed);
    completed = succeeded_.size();
  });
  for (int number = 0; number < kWrites; ++number) write(Urgency::insistent, number);
  EXPECT_EQ(run_and_read(), numbers_below(kWrites));
  EXPECT_EQ(succeeded_, numbers_below(kWrites));
  EXPECT_LE(most_at_once, 32);
}

}  // namespace
}  // namespace bulkhead::server
