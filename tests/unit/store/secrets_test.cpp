// What a finished job leaves in the store's files.
#include <gmock/gmock.h>

#include <random>

#include "bulkheadd/store/blocks.hpp"
#include "common/base/text.hpp"
#include "common/os/file.hpp"
#include "samples.hpp"
#include "scratch_folder.hpp"

namespace bulkhead::store {
namespace {

class Secrets : public testing::Test {
 protected:
  static PendingJob job_numbered(JobId id) {
    PendingJob job = samples::pending();
    job.record.id = id;
    return job;
  }

  static std::string secret_of(JobId id, std::size_t copies) {
    std::string secret;
    for (std::size_t copy = 0; copy < copies; ++copy) secret += text("<secret {}>", id);
    return secret;
  }

  // The jobs whose secret is in the store or its log.
  [[nodiscard]] std::set<JobId> secrets_on_disk() const {
    const std::string path = store_path(folder_.path());
    const std::string bytes = os::read_file(path).value() + os::read_file(path + "-wal").value_or("");
    std::set<JobId> ids;
    for (std::size_t at = 0; (at = bytes.find("<secret ", at)) != std::string::npos; ++at) {
      char* end = nullptr;
      const JobId id = std::strtoull(&bytes[at + 8], &end, 10);
      if (*end == '>') ids.insert(id);
    }
    return ids;
  }

  // Rows of many sizes come and go in no order, so that SQLite moves them between its pages.
  void churn(const std::function<void(Program&, std::string)>& hide) {
    std::minstd_rand random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    std::vector<JobId> pending;
    JobId last = 0;
    for (int round = 0; round < 8; ++round) {
      ASSERT_TRUE(store_->transact([&]() -> Result<> {
        for (int count = 0; count < 400; ++count) {
          Program launch = samples::launch();
          pending.push_back(++last);
          hide(launch, secret_of(last, 1 + random() % 120));
          TRY(store_->insert(job_numbered(last), "", launch, {}));
        }
        TRY(store_->pack_queue());
        std::ranges::shuffle(pending, random);
        for (; pending.size() > 150; pending.pop_back()) TRY(store_->finish({job_numbered(pending.back()).record}, ""));
        return {};
      }));
      ASSERT_TRUE(store_->scrub());
      std::set<JobId> left_over = secrets_on_disk();
      ASSERT_GT(left_over.size(), 140);
      for (const JobId id : pending) left_over.erase(id);
      EXPECT_THAT(left_over, testing::IsEmpty());
    }
  }

  ScratchFolder folder_;
  std::optional<Store> store_ = Store::open(folder_.path()).value();
};

TEST_F(Secrets, NoCopyOfAnInputOutlastsItsJob) {
  churn([](Program& launch, std::string secret) { launch.input = std::move(secret); });
}

TEST_F(Secrets, NoCopyOfAnEnvironmentOutlastsItsJob) {
  churn([](Program& launch, const std::string& secret) { launch.context.env.add("KEY=" + secret); });
}

// Blocks are compressed, so this looks into them.
TEST_F(Secrets, NoBlockKeepsTheInputOfAFinishedJob) {
  StoredJob packed_by_0_2_0{job_numbered(1), "", samples::launch(), 0};
  packed_by_0_2_0.launch.input = secret_of(1, 1);
  store_.reset();
  {
    Database database = Database::open(store_path(folder_.path())).value();
    ASSERT_TRUE(
        Blocks().add(database, std::array{packed_by_0_2_0, StoredJob{job_numbered(2), "t", samples::launch(), 0}}));
  }
  store_ = Store::open(folder_.path()).value();
  ASSERT_TRUE(store_->transact([&]() -> Result<> {
    for (JobId id = 3; id < 600; ++id) {
      Program launch = samples::launch();
      if (id == 10) launch.input = secret_of(id, 1);
      TRY(store_->insert(job_numbered(id), "", launch, {}));
    }
    EXPECT_TRUE(TRY(store_->pack_queue()));
    return store_->finish({job_numbered(1).record}, "");
  }));
  EXPECT_EQ(store_->find_token("t").value(), 2);
  EXPECT_EQ(store_->launch_of(2).value()->argv, samples::launch().argv);
  EXPECT_EQ(store_->launch_of(10).value()->input, secret_of(10, 1));
  store_.reset();

  Database database = Database::open(store_path(folder_.path())).value();
  const Blocks::Loaded block = Blocks::load(database, 0).value().value();
  EXPECT_EQ(block.jobs.ids().front(), 3);
  EXPECT_THAT(block.jobs.ids(), testing::Not(testing::Contains(10)));
}

}  // namespace
}  // namespace bulkhead::store
