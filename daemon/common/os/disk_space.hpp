#pragma once

#include <cstdint>

namespace bulkhead::os {

// Makes a file take `size` bytes of its disk, and returns 0 or an errno. Its contents may be overwritten.
//
// ZFS lets fallocate succeed and reserves nothing, and a file system that compresses stores no zeros. So unless the
// file is then seen to have the blocks, it is filled with bytes that do not compress.
[[nodiscard]] int take_disk_space(int fd, std::uint64_t size);

}  // namespace bulkhead::os
