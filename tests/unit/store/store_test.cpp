#include <gmock/gmock.h>

#include <filesystem>

#include "samples.hpp"
#include "scratch_folder.hpp"

namespace bulkhead::store {
namespace {

class StoreTest : public testing::Test {
 protected:
  [[nodiscard]] std::uint64_t ballast() const { return std::filesystem::file_size(folder_.path() + "/reserved-space"); }

  // As on a full disk, where only the ballast can give room.
  Result<> finish_needing(std::uint64_t room, Store::Space space) {
    const auto writes = [&]() -> Result<> {
      TRY(store_->finish(samples::finished(), ""));
      if (whole_ - ballast() < room) return Failure(disk_is_full());
      return {};
    };
    return store_->transact(writes, space);
  }

  ScratchFolder folder_;
  std::optional<Store> store_ = Store::open(folder_.path()).value();
  std::uint64_t whole_ = ballast();
};

TEST_F(StoreTest, AnOrdinaryWriteLeavesTheBallastAlone) {
  EXPECT_FALSE(finish_needing(1, Store::Space::free));
  EXPECT_TRUE(store_->is_full());
  EXPECT_EQ(ballast(), whole_);
  EXPECT_FALSE(store_->find(41).value());
}

TEST_F(StoreTest, AnOutcomeTakesLittleMoreOfTheBallastThanItNeeds) {
  EXPECT_TRUE(finish_needing(100'000, Store::Space::ballast));
  EXPECT_TRUE(store_->is_full());
  EXPECT_LT(whole_ - ballast(), 300'000);
  EXPECT_TRUE(store_->find(41).value());
}

TEST_F(StoreTest, AWriteFailsOnceTheBallastIsUsedUp) {
  EXPECT_EQ(finish_needing(whole_ + 1, Store::Space::ballast).error().number, kFull);
  EXPECT_EQ(ballast(), 0);
}

TEST_F(StoreTest, TheBallastIsBackBeforeTheNextOrdinaryWrite) {
  ASSERT_TRUE(finish_needing(1, Store::Space::ballast));
  EXPECT_TRUE(store_->transact([&] {
    EXPECT_EQ(ballast(), whole_);
    return store_->probe();
  }));
  EXPECT_FALSE(store_->is_full());
}

TEST_F(StoreTest, TheBallastIsBackAfterARestart) {
  ASSERT_TRUE(finish_needing(1, Store::Space::ballast));
  store_.reset();
  store_ = Store::open(folder_.path()).value();
  EXPECT_EQ(ballast(), whole_);
  EXPECT_TRUE(store_->find(41).value());
}

TEST_F(StoreTest, TheHistoryOfAPoolComesInPagesByTheOrderOfIds) {
  ASSERT_TRUE(store_->transact([&]() -> Result<> {
    for (JobId id = 9; id > 0; --id) {
      TRY(store_->finish({.record = {.id = id, .pool = id % 2 == 0 ? "even" : "odd"}}, ""));
    }
    return {};
  }));
  const std::vector<FinishedJob> page = store_->history({.pool = "even", .from = 3, .limit = 2}).value();
  ASSERT_EQ(page.size(), 2);
  EXPECT_EQ(page[0].record.id, 4);
  EXPECT_EQ(page[1].record.id, 6);
}

}  // namespace
}  // namespace bulkhead::store
