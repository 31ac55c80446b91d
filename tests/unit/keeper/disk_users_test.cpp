// On a copy of what /sys, /proc and /dev show of the disk sda, since a test has no disks to format.
#include "keeper/cgroups/disk_users.hpp"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "common/os/file.hpp"

namespace bulkhead::isolation {
namespace {

class DiskUsers : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(::mkdtemp(root.data()), nullptr);
    put("sys/dev/block/8:0/dev", "8:0\n");
    put("sys/dev/block/8:0/uevent", "MAJOR=8\nDEVNAME=sda\n");
  }

  void TearDown() override { os::remove_tree(root); }

  void put(const std::string& path, const std::string& more = "") const {
    const std::filesystem::path file = root + "/" + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream(file, std::ios::app) << more;
  }

  void add_partition(int number) const {
    const std::string folder = text("sys/dev/block/8:0/sda{}", number);
    put(folder + "/partition");
    put(folder + "/dev", text("8:{}\n", number));
    put(folder + "/uevent", text("DEVNAME=sda{}\n", number));
    std::filesystem::create_symlink(root + "/" + folder, text("{}/sys/dev/block/8:{}", root, number));
  }

  void mount(int number, const char* type, const char* options = "rw") const {
    put("proc/self/mountinfo", text("30 1 8:{} / /mnt rw shared:1 - {} /dev/x {}\n", number, type, options));
  }

  // Empty if the limit holds.
  [[nodiscard]] std::string cause(const char* device, const DiskLimit& limit = {.write = 1}) const {
    const auto reaches = check_limit_reaches(device, limit, root);
    return reaches ? "" : reaches.error().cause;
  }

  std::string root = testing::TempDir() + "disks-XXXXXX";
};

TEST_F(DiskUsers, Promise7APartitionThatNothingAccountsForSpoilsItsDisk) {
  add_partition(1);
  add_partition(2);
  mount(1, "ext4");
  EXPECT_THAT(cause("8:0"), testing::HasSubstr("/dev/sda2"));
  EXPECT_THAT(cause("8:2"), testing::HasSubstr("/dev/sda2"));
  EXPECT_EQ(cause("8:1"), "");
  put("dev/sda2");  // It can be opened exclusively, so it is unused.
  EXPECT_EQ(cause("8:0"), "");
}

TEST_F(DiskUsers, TheKernelsOwnUsesAreLimited) {
  for (const int number : {1, 2, 3, 4, 5}) add_partition(number);
  mount(1, "vfat");
  put("sys/dev/block/8:0/sda2/holders/dm-0");
  put("proc/swaps", "Filename\tType\n/dev/sda3       partition\n");
  put("sys/fs/btrfs/an-id/devices/sda4");
  put("sys/fs/xfs/sda5");
  EXPECT_EQ(cause("8:0"), "");
}

TEST_F(DiskUsers, Promise7FuseOnADiskIsNotLimited) {
  mount(0, "fuseblk");
  EXPECT_THAT(cause("8:0", {.read = 1}), testing::HasSubstr("FUSE"));
}

TEST_F(DiskUsers, Promise7WritesAreLimitedOnlyWhereWriteBackIsCharged) {
  add_partition(1);
  add_partition(2);
  mount(1, "exfat");
  mount(2, "ext4", "rw,data=journal");
  for (const char* device : {"8:0", "8:1", "8:2"}) {
    EXPECT_THAT(cause(device, {.write_iops = 1}), testing::HasSubstr("buffered writes"));
    EXPECT_EQ(cause(device, {.read = 1}), "");
  }
}

}  // namespace
}  // namespace bulkhead::isolation
