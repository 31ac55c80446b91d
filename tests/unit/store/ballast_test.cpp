#include "bulkheadd/store/ballast.hpp"

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <set>

#include "scratch_folder.hpp"

namespace {
bool fallocate_reserves = true;
}  // namespace

// In place of the C library's. On ZFS it succeeds, and only sets the size.
extern "C" int posix_fallocate(int fd, off_t offset, off_t len) {
  return (fallocate_reserves ? ::fallocate(fd, 0, offset, len) : ::ftruncate(fd, offset + len)) == 0 ? 0 : errno;
}

namespace bulkhead::store {
namespace {

TEST(Ballast, Promise7ItTakesSpaceWhereFallocateReservesNone) {
  const ScratchFolder folder;
  ASSERT_TRUE(os::make_folders(folder.path(), 0700));
  fallocate_reserves = false;
  EXPECT_TRUE(Ballast(folder.path()).refill());
  fallocate_reserves = true;
  EXPECT_TRUE(Ballast(folder.path()).is_whole());  // By the blocks that the file has.

  // Neither compression nor deduplication would shrink it.
  const std::string contents = *os::read_file(folder.path() + "/reserved-space");
  std::set<std::string_view> pieces;
  for (std::size_t start = 0; start < contents.size(); start += 512) {
    pieces.insert(std::string_view(contents).substr(start, 16));
  }
  EXPECT_GT(pieces.size(), 0);
  EXPECT_EQ(pieces.size(), (contents.size() + 511) / 512);
}

}  // namespace
}  // namespace bulkhead::store
