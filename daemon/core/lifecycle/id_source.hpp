#pragma once

#include "common/base/result.hpp"
#include "common/model/job.hpp"

namespace bulkhead::lifecycle {

// Ids never repeat, also after a crash.
class IdSource {
 public:
  IdSource() = default;
  IdSource(const IdSource&) = delete;
  IdSource& operator=(const IdSource&) = delete;
  virtual ~IdSource() = default;

  // The id that `take` will return, so that a rejection need not use one up.
  [[nodiscard]] virtual Result<JobId> peek() = 0;

  // Only after a `peek` that has succeeded.
  virtual JobId take() = 0;
};

}  // namespace bulkhead::lifecycle
