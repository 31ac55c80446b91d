#include "keeper/cgroups/disk_users.hpp"

#include <algorithm>
#include <array>

#include "common/base/text.hpp"
#include "common/os/file.hpp"
#include "keeper/cgroups/cgroup.hpp"

namespace bulkhead::isolation {
namespace {

// A partition, or a disk that has none.
struct Volume {
  std::string folder;  // In sysfs.
  std::string name;    // Below /dev.
  std::string type;    // Of the file system that is mounted on it, if any.
  std::string options;
};

Volume look_at_volume(const std::string& folder, const std::string& root) {
  Volume volume{folder};
  const std::string uevent = read_knob(folder + "/uevent");
  for (const std::string_view line : split(uevent, '\n')) {
    if (line.starts_with("DEVNAME=")) volume.name = line.substr(line.find('=') + 1);
  }
  const std::string device = read_knob(folder + "/dev");
  const std::string mounts = read_knob(root + "/proc/self/mountinfo");
  for (const std::string_view line : split(mounts, '\n')) {
    const std::vector<std::string_view> fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (fields.end() - dash < 2 || fields.size() < 3 || fields[2] != device) continue;
    volume.type = dash[1];
    volume.options = fields.back();
  }
  return volume;
}

std::vector<Volume> volumes_of(const std::string& device, const std::string& root) {
  const std::string folder = text("{}/sys/dev/block/{}", root, device);
  std::vector<Volume> volumes;
  for (const std::string& name : os::list_folder(folder, os::Entries::folders)) {
    const std::string inner = text("{}/{}", folder, name);
    if (os::exists(inner + "/partition")) volumes.push_back(look_at_volume(inner, root));
  }
  if (volumes.empty()) volumes.push_back(look_at_volume(folder, root));
  return volumes;
}

// As a part of LVM or RAID, as swap, or by a file system that is mounted elsewhere or has several devices.
bool is_used_by_the_kernel(const Volume& volume, const std::string& root) {
  if (!os::list_folder(volume.folder + "/holders", os::Entries::files).empty()) return true;
  if (read_knob(root + "/proc/swaps").find(text("/dev/{} ", volume.name)) != std::string::npos) return true;
  const auto lists = [&](const std::string& folder) {
    return os::exists(text("{}/sys/fs/{}/{}", root, folder, volume.name));
  };
  const auto has_as_a_part = [&](const std::string& id) { return lists(text("btrfs/{}/devices", id)); };
  return lists("ext4") || lists("xfs") || lists("f2fs") ||
         std::ranges::any_of(os::list_folder(root + "/sys/fs/btrfs", os::Entries::folders), has_as_a_part);
}

Granted<> check_volume(const Volume& volume, const std::string& root) {
  if (volume.type.starts_with("fuse")) {
    return deny(text("/dev/{} is read and written by a FUSE program, which is outside the pool", volume.name),
                "mount it with a driver of the kernel");
  }
  if (!volume.type.empty() || is_used_by_the_kernel(volume, root)) return {};
  // What is left is unused, so that jobs reach it directly, or else held by ZFS or the like.
  const auto unused = os::open_file(text("{}/dev/{}", root, volume.name), O_RDONLY | O_EXCL | O_NONBLOCK);
  if (unused) return {};
  if (unused.error().number == EBUSY) {
    return deny(text("/dev/{} is held by something that reaches it outside the pool, as ZFS does", volume.name),
                "name only the folders and partitions that have other file systems");
  }
  return deny(text("cannot tell what uses /dev/{}: {}", volume.name, describe_errno(unused.error().number)),
              "name a folder or a partition that the jobs use");
}

// The kernel does not show which file systems write back in a cgroup's name. Its manual lists them.
bool escapes_write_limits(const Volume& volume) {
  constexpr auto kLimited = std::to_array<std::string_view>({"", "ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs"});
  return std::ranges::count(kLimited, volume.type) == 0 || volume.options.find("data=journal") != std::string::npos;
}

}  // namespace

Granted<> check_limit_reaches(const std::string& device, const DiskLimit& limit, const std::string& root) {
  const std::vector<Volume> volumes = volumes_of(device, root);
  for (const Volume& volume : volumes) TRY_GRANTED(check_volume(volume, root));
  // A system's disk has a small partition for the firmware, to which no job writes.
  if ((limit.write || limit.write_iops) && std::ranges::all_of(volumes, escapes_write_limits)) {
    const Volume& volume = volumes.front();
    return deny(text("the kernel does not limit buffered writes to {} on /dev/{}", volume.type, volume.name),
                "limit only reads, or use XFS, btrfs, f2fs, or ext4 without data=journal");
  }
  return {};
}

}  // namespace bulkhead::isolation
