// Whether a limit on a disk reaches a pool's jobs.
//
// The kernel accepts io.max for any disk, but holds back only what is read or written in the cgroup's name. ZFS and
// FUSE reach their disks in a name of their own, and so do most file systems when they write back from the page cache.
#pragma once

#include "common/model/pool_spec.hpp"
#include "keeper/cgroups/denial.hpp"

namespace bulkhead::isolation {

// `device` is "MAJOR:MINOR" of the disk or the partition that the limit's path leads to. `root` is where /sys, /proc
// and /dev are.
Granted<> check_limit_reaches(const std::string& device, const DiskLimit& limit, const std::string& root = "");

}  // namespace bulkhead::isolation
