#pragma once

#include <unordered_map>

#include "common/base/result.hpp"
#include "common/model/saved_job.hpp"
#include "common/os/fd.hpp"

namespace bulkhead::store {

// The leases that are held, for the next daemon. They end with the machine, so the file is never synced, and belongs
// in a folder that is memory.
class LeaseFile {
 public:
  // It keeps the leases of this boot.
  static Result<LeaseFile> open(const std::string& path, std::uint64_t boot);

  std::vector<SavedLease> take_inherited() { return std::move(inherited_); }
  Result<> add(const SavedLease& lease);
  Result<> remove(JobId lease);

 private:
  os::Fd file_;
  std::uint64_t boot_ = 0;
  std::vector<SavedLease> inherited_;
  std::unordered_map<JobId, off_t> rows_;
  std::vector<off_t> free_rows_;
};

}  // namespace bulkhead::store
