#include "bulkheadd/store/ballast.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>

#include "common/os/disk_space.hpp"
#include "common/os/file.hpp"

namespace bulkhead::store {
namespace {

// Finishing a job overwrites its launch, by way of the log, and the largest launch has 10 MiB.
constexpr std::uint64_t kSize = std::uint64_t{16} << 20U;
constexpr std::uint64_t kSmallDiskShare = 8;  // It takes at most an eighth of a disk.

std::string path_in(const std::string& folder) { return folder + "/reserved-space"; }

bool is_want_of_space(int error) { return error == ENOSPC || error == EDQUOT; }

}  // namespace

Ballast::Ballast(const std::string& state_dir)
    : folder_(state_dir), file_(os::open_file(path_in(state_dir), O_RDWR).value_or(os::Fd())), size_(kSize) {
  if (struct statvfs disk{}; ::statvfs(folder_.c_str(), &disk) == 0 && disk.f_blocks > 0) {
    size_ = std::min<std::uint64_t>(kSize, disk.f_blocks * disk.f_frsize / kSmallDiskShare);
  }
  // A copy of the state folder may have left holes in it.
  if (struct stat status{}; ::fstat(file_.get(), &status) == 0) {
    held_ = std::min<std::uint64_t>(status.st_size, status.st_blocks * S_BLKSIZE);
  }
}

bool Ballast::give_up(std::uint64_t bytes) {
  if (held_ == 0) return false;
  cut_to(held_ - std::min(held_, bytes));
  ::fsync(file_.get());  // A journalling file system reuses blocks only once their release is on disk.
  return true;
}

bool Ballast::would_fit(std::uint64_t freed) const {
  struct statvfs disk {};
  if (::statvfs(folder_.c_str(), &disk) != 0 || disk.f_blocks == 0) return true;
  const std::uint64_t free = (::geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
  return held_ + free + freed >= size_ + margin();
}

// Where it cannot be had for another reason than space, as under `ulimit -f`, the store does without.
bool Ballast::refill() {
  if (!file_) {
    auto made = os::open_file(path_in(folder_), O_RDWR | O_CREAT);
    if (!made && !is_want_of_space(made.error().number)) size_ = 0;
    if (!made) return is_whole();
    file_ = std::move(*made);
  }
  const int error = os::take_disk_space(file_.get(), size_ + margin());
  if (error != 0 && !is_want_of_space(error)) size_ = held_;
  cut_to(error == 0 ? size_ : held_);
  return !is_want_of_space(error);
}

void Ballast::cut_to(std::uint64_t size) {
  [[maybe_unused]] const int failed = ::ftruncate(file_.get(), static_cast<off_t>(size));  // Then a commit says so.
  held_ = size;
}

}  // namespace bulkhead::store
