#include <gmock/gmock.h>

#include <filesystem>

#include "bulkheadd/store/rows.hpp"
#include "common/base/text.hpp"
#include "common/os/file.hpp"
#include "samples.hpp"
#include "scratch_folder.hpp"

namespace bulkhead::store {
namespace {

constexpr JobId kLength = 1200;  // Two blocks, and some rows.

// Jobs differ in every column, and some in their other fields too.
class LongQueue : public testing::Test {
 protected:
  static std::string token_of(JobId id) { return id % 5 == 0 ? "" : text("token-{}", id); }

  static Program launch_of(JobId id) {
    Program launch = samples::launch();
    launch.argv.add(text("it's {}", id));
    launch.output_file = id % 2 == 0 ? "" : text("out.{}", id);
    if (id % 100 == 0) launch.context.cwd = text("/{}", id);
    if (id == 77) launch.context.env.add("SECRET=of-one");
    if (id == 78) launch.input.assign(100'000, 'x');
    return launch;
  }

  static PendingJob job_of(JobId id) {
    PendingJob job = samples::pending();
    samples::add_later_fields(job);
    job.record.id = id;
    job.record.submitted += Duration(id * id % 1000);
    job.arrived -= Duration(id % 7);
    if (id % 50 != 0) job.record.command = shown_command(launch_of(id).argv);
    job.record.links.edit().key = id % 3 == 0 ? "" : text("key {}", id);
    job.record.links.edit().fingerprint = id % 3 == 0 ? 0 : checksum(text("{}", id));
    if (id == 90) job.record.pool = "other";
    return job;
  }

  void SetUp() override {
    ASSERT_TRUE(store_->transact([&]() -> Result<> {
      for (JobId id = 1; id <= kLength; ++id) {
        TRY(store_->insert(job_of(id), token_of(id), launch_of(id), {}));
        expected_[id] = encode(job_of(id));
      }
      EXPECT_TRUE(TRY(store_->pack_queue()));
      EXPECT_TRUE(TRY(store_->pack_queue()));
      EXPECT_FALSE(TRY(store_->pack_queue()));
      return {};
    }));
  }

  void reopen() {
    ASSERT_TRUE(store_->scrub());
    store_.reset();
    store_ = Store::open(folder_.path()).value();
  }

  void finish(JobId first, JobId last) {
    ASSERT_TRUE(store_->transact([&]() -> Result<> {
      for (JobId id = first; id <= last; ++id) {
        TRY(store_->finish({job_of(id).record}, ""));
        expected_.erase(id);
      }
      return {};
    }));
  }

  void expect_whole() {
    std::vector<std::pair<const JobId, std::string>> found;
    ASSERT_TRUE(store_->each_pending(
        [&](const PendingJob& job, const std::vector<JobId>&) { found.emplace_back(job.record.id, encode(job)); }));
    EXPECT_TRUE(std::ranges::equal(found, expected_));
    for (JobId id = 1; id <= kLength; ++id) {
      Program launch = launch_of(id);
      if (!expected_.contains(id)) {
        launch.context = {.cwd = launch.context.cwd};
        launch.variable_names = id == 77 ? Words{"A", "B", "SECRET"} : Words{"A", "B"};
        launch.had_input = !std::exchange(launch.input, {}).empty();
      }
      ASSERT_EQ(encode(store_->launch_of(id).value().value()), encode(launch)) << id;
      ASSERT_EQ(store_->find_token(text("token-{}", id)).value(), id % 5 == 0 ? std::nullopt : std::optional(id));
    }
  }

  [[nodiscard]] std::string bytes() const { return os::read_file(store_path(folder_.path())).value(); }
  [[nodiscard]] bool has_on_disk(std::string_view text) const { return bytes().find(text) != std::string::npos; }

  ScratchFolder folder_;
  std::optional<Store> store_ = Store::open(folder_.path()).value();
  std::map<JobId, std::string> expected_;
};

TEST_F(LongQueue, KeepsEveryJobWhileOthersChangeAndFinish) {
  expect_whole();
  PendingJob changed = job_of(600);
  changed.progress.attempts = 9;
  expected_[600] = encode(changed);
  ASSERT_TRUE(store_->transact([&] { return store_->update(changed); }));
  finish(1, 550);
  finish(1020, 1030);
  expect_whole();
  reopen();
  expect_whole();
}

TEST_F(LongQueue, AFailedCommitTakesNoJobOutOfItsBlock) {
  EXPECT_FALSE(store_->transact([&]() -> Result<> {
    for (JobId id = 1; id <= 600; ++id) TRY(store_->finish({job_of(id).record}, ""));
    return fail("no");
  }));
  expect_whole();
}

TEST_F(LongQueue, AnEnvironmentGoesWithTheLastJobThatHasIt) {
  reopen();
  EXPECT_TRUE(has_on_disk("SECRET=of-one"));
  finish(77, 77);
  reopen();
  EXPECT_FALSE(has_on_disk("SECRET=of-one"));
  finish(1, kLength - 1);
  reopen();
  EXPECT_TRUE(has_on_disk("B=2"));
  finish(kLength, kLength);
  reopen();
  EXPECT_FALSE(has_on_disk("B=2"));
}

TEST_F(LongQueue, APoolHasJobsUntilItsLastHasLeftItsBlock) {
  EXPECT_THAT(store_->pools_with_pending_jobs().value(), testing::ElementsAre("main", "other"));
  finish(90, 90);
  EXPECT_THAT(store_->pools_with_pending_jobs().value(), testing::ElementsAre("main"));
}

TEST_F(LongQueue, OneOfTheFirstSchemaIsPackedAfterItsMigration) {
  store_.reset();
  std::filesystem::remove_all(folder_.path());
  std::filesystem::copy(BULKHEAD_SOURCE_DIR "/tests/e2e/stores/v1", folder_.path());
  {
    Database old = Database::open(store_path(folder_.path())).value();
    ASSERT_EQ(old.number("PRAGMA user_version").value(), 1);
    ASSERT_TRUE(old.script("BEGIN; DELETE FROM pending; DELETE FROM launches; DELETE FROM finished"));
    for (JobId id = 1; id <= kLength; ++id) {
      const PendingJob job = job_of(id);
      ASSERT_TRUE(old.run("INSERT INTO pending VALUES (?, ?, ?, ?)",
                          {id, text_or_null(job.record.pool), text_or_null(token_of(id)), Blob{pack(job)}}));
      ASSERT_TRUE(old.run("INSERT INTO launches VALUES (?, ?)", {id, Blob{pack(launch_of(id))}}));
    }
    ASSERT_TRUE(old.script("COMMIT"));
  }
  store_ = Store::open(folder_.path()).value();
  expect_whole();
  ASSERT_TRUE(store_->transact([&]() -> Result<> {
    EXPECT_TRUE(TRY(store_->pack_queue()));
    return {};
  }));
  finish(70, 80);
  finish(1100, 1110);
  reopen();
  expect_whole();
  finish(1, kLength);
  reopen();
  EXPECT_FALSE(has_on_disk("B=2"));
}

TEST_F(LongQueue, ADamagedBlockIsNotReadAsJobs) {
  reopen();
  store_.reset();
  {
    Database database = Database::open(store_path(folder_.path())).value();
    ASSERT_TRUE(database.script("UPDATE blocks SET members = zeroblob(length(members))"));
  }
  EXPECT_EQ(Store::open(folder_.path()).error().number, kDamaged);
}

}  // namespace
}  // namespace bulkhead::store
