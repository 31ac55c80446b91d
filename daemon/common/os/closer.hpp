// Letting go of things whose release may block: a file on NFS, a socket that lingers, or megabytes of memory.
// Each release that blocks has a thread to itself, so it delays no other.
#pragma once

#include "common/os/background.hpp"
#include "common/os/fd.hpp"

namespace bulkhead::os {

// Any thread may call these.
void close_without_blocking(Fd fd);
void release_in_background(Task release);

}  // namespace bulkhead::os
