#include "keeper/upgrade/handover.hpp"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "common/base/packed.hpp"
#include "common/os/file.hpp"
#include "common/os/sealed_file.hpp"

namespace bulkhead::keeper {
namespace {

using testing::HasSubstr;

class Handing : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(::mkdtemp(folder.data()), nullptr);
    ::getrlimit(RLIMIT_FSIZE, &usual);
    results.hold({{.id = 1, .ending = Ending::exited(7), .note = "note"}});
    results.hold({{.id = 2, .stdout_enclosed = true}, {os::SharedFd(*os::make_sealed_file({output}))}});
  }

  void TearDown() override {
    ::setrlimit(RLIMIT_FSIZE, &usual);
    os::remove_tree(folder);
  }

  // As on a full disk, no file grows past `size`.
  void limit_files_to(rlim_t size) const {
    static_cast<void>(::signal(SIGXFSZ, SIG_IGN));
    const rlimit limit{size, usual.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }

  [[nodiscard]] std::string path() const { return folder + "/keeper.results"; }
  [[nodiscard]] std::optional<Handover> take() const { return *HandoverFile(folder).take(); }

  std::string folder = testing::TempDir() + "handover-XXXXXX";
  std::string output = std::string(1'000'000, 'x');
  rlimit usual{};
  Results results;
};

TEST_F(Handing, ItIsTakenOnce) {
  ASSERT_TRUE(HandoverFile(folder).leave({5}, results));
  const auto handover = take();
  EXPECT_EQ(handover->lineage.id, 5);
  EXPECT_EQ(handover->results.at(0).note, "note");
  EXPECT_EQ(handover->results.at(1).stdout.view(), output);
  EXPECT_FALSE(take());
}

TEST_F(Handing, ReservedRoomIsNoHandover) {
  HandoverFile(folder).reserve(1, 0);
  EXPECT_GT(std::filesystem::file_size(path()), 0);
  EXPECT_FALSE(take());
}

TEST_F(Handing, OutcomesFitTheReservedRoomThoughOutputMayNot) {
  for (JobId id = 3; id <= 100; ++id) results.hold({{.id = id, .note = std::string(500, 'n')}});
  HandoverFile(folder).reserve(results.all().size(), results.bytes_of_notes());
  limit_files_to(std::filesystem::file_size(path()));
  ASSERT_TRUE(HandoverFile(folder).leave({5}, results));
  const auto handover = take();
  EXPECT_EQ(handover->results.size(), 100);
  EXPECT_EQ(handover->results.at(0).ending, Ending::exited(7));
  EXPECT_THAT(*handover->results.at(1).usage.output_failure, HasSubstr("lost"));
}

TEST_F(Handing, WithoutAnyRoomTheLineageEnds) {
  limit_files_to(20);
  const auto left = HandoverFile(folder).leave({5}, results);
  ::setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_THAT(left.error().message, HasSubstr("2 results"));
  EXPECT_FALSE(take());
}

TEST_F(Handing, TheFileOfTheFirstReleaseIsTakenOnce) {
  ASSERT_TRUE(os::replace_file(path(), packed::pack_sealed(Handover{{5}, {{.id = 1}}})));
  EXPECT_EQ(take()->results.at(0).id, 1);
  EXPECT_FALSE(take());
}

}  // namespace
}  // namespace bulkhead::keeper
