#pragma once

#include "common/base/result.hpp"
#include "common/model/job.hpp"
#include "common/os/fd.hpp"

namespace bulkhead::store {

// The lowest id that no daemon can have given out. It is kept apart from the store, so that ids stay unique while that
// is damaged and after it was replaced, and is overwritten in place, which works on a full disk.
class IdFile {
 public:
  static Result<IdFile> open(const std::string& state_dir);

  // 0 if the file is new or unreadable.
  [[nodiscard]] JobId read() const;
  Result<> write(JobId next) const;

 private:
  os::Fd file_;
};

}  // namespace bulkhead::store
