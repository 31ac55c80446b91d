#include "keeper/cgroups/disks.hpp"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <map>

#include "common/base/text.hpp"
#include "common/os/file.hpp"
#include "keeper/cgroups/cgroup.hpp"
#include "keeper/cgroups/disk_users.hpp"

namespace bulkhead::isolation {
namespace {

// As "MAJOR:MINOR". The kernel limits only whole disks, so a partition stands for the one that it is on.
Granted<std::string> disk_under(const DiskLimit& limit) {
  const std::string& path = limit.path;
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) {
    const std::string cause = describe_errno(errno);
    return deny(text("cannot look at {}: {}", printable(path), cause), "name a folder or a device that exists");
  }
  const dev_t device = S_ISBLK(status.st_mode) ? status.st_rdev : status.st_dev;
  const std::string numbers = text("{}:{}", major(device), minor(device));
  const std::string folder = "/sys/dev/block/" + numbers;
  std::string disk = read_knob(folder + (os::exists(folder + "/partition") ? "/../dev" : "/dev"));
  if (disk.empty()) {
    return deny(text("{} is not on one disk", printable(path)),
                "for btrfs or an overlay, name each device that `lsblk` shows under it; ZFS, tmpfs, FUSE and network "
                "file systems cannot be limited");
  }
  TRY_GRANTED(check_limit_reaches(numbers, limit));
  return disk;
}

// Paths on one disk share its limits, and the lower holds.
void tighten(DiskLimit& disk, const DiskLimit& by) {
  for (const auto rate : {&DiskLimit::read, &DiskLimit::write, &DiskLimit::read_iops, &DiskLimit::write_iops}) {
    if (by.*rate) disk.*rate = std::min(*(by.*rate), (disk.*rate).value_or(UINT64_MAX));
  }
}

std::string io_max_line(std::string_view disk, const DiskLimit& limit) {
  const auto rate = [](std::optional<std::uint64_t> most) { return most ? text("{}", *most) : "max"; };
  return text("{} rbps={} wbps={} riops={} wiops={}", disk, rate(limit.read), rate(limit.write), rate(limit.read_iops),
              rate(limit.write_iops));
}

// The file has no line for a disk without limits.
std::map<std::string, std::string> io_max_lines(const std::string& file) {
  std::map<std::string, std::string> by_disk;
  const std::string contents = read_knob(file);
  for (const std::string_view line : split(contents, '\n')) by_disk.emplace(line.substr(0, line.find(' ')), line);
  return by_disk;
}

Granted<> limit_disk(const std::string& file, const std::string& disk, const DiskLimit& limit) {
  const std::string line = io_max_line(disk, limit);
  const std::string expected = limit == DiskLimit() ? "" : line;
  if (io_max_lines(file)[disk] == expected) return {};
  if (const auto written = os::write_file(file, line); !written) {
    return fail("the kernel refused {} in {}: {}", line, file, describe_errno(written.error().number));
  }
  const std::string held = io_max_lines(file)[disk];
  if (held != expected) return fail("{} holds {} after {} was written", file, in_quotes(held), line);
  return {};
}

}  // namespace

Granted<> limit_disks(const Cgroup& group, const std::vector<DiskLimit>& limits) {
  const std::string file = group.file("io.max");
  if (!os::exists(file)) return deny("this kernel has no io.max", "use one with CONFIG_BLK_DEV_THROTTLING");
  Granted<> found_all;
  std::map<std::string, DiskLimit> wanted;
  for (const DiskLimit& limit : limits) {
    const auto disk = disk_under(limit);
    if (disk) {
      tighten(wanted[*disk], limit);
    } else {
      found_all = tl::unexpected(disk.error());
    }
  }
  if (found_all) {
    for (const auto& [disk, line] : io_max_lines(file)) wanted.try_emplace(disk);
  }
  for (const auto& [disk, limit] : wanted) TRY_GRANTED(limit_disk(file, disk, limit));
  return found_all;
}

}  // namespace bulkhead::isolation
