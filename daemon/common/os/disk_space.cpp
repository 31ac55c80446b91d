#include "common/os/disk_space.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "common/os/file.hpp"

namespace bulkhead::os {

int take_disk_space(int fd, std::uint64_t size) {
  if (const int error = ::posix_fallocate(fd, 0, static_cast<off_t>(size)); error != 0) return error;
  struct stat status {};
  if (::fstat(fd, &status) != 0) return errno;
  if (static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE >= size) return 0;

  std::mt19937_64 generator(random_number());
  std::vector<std::uint64_t> noise(16384);
  for (std::uint64_t done = 0; done < size;) {
    std::ranges::generate(noise, std::ref(generator));
    const std::size_t count = std::min<std::uint64_t>(size - done, noise.size() * sizeof noise.front());
    const ssize_t written = ::pwrite(fd, noise.data(), count, static_cast<off_t>(done));
    if (written < 0) return errno;
    done += written;
  }
  return ::fsync(fd) == 0 ? 0 : errno;
}

}  // namespace bulkhead::os
