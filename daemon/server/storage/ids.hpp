#pragma once

#include <atomic>

#include "os/background.hpp"
#include "store/id_file.hpp"

namespace bulkhead::server {

// Gives out job ids, from blocks that are reserved on disk well ahead. A crash skips the rest of its block.
class Ids {
 public:
  explicit Ids(store::IdFile file) : file_(std::move(file)) {}

  // Blocks. `highest_known` matters only if the file was lost.
  void start(JobId highest_known);

  // The id that `take` will return, so that a rejection need not use one up. It fails if none can be reserved.
  [[nodiscard]] Result<JobId> peek();

  // Only after a `peek` that has succeeded.
  JobId take() { return next_++; }

  // Blocks, and gives back the rest of the block.
  void close();

 private:
  Result<> reserve(JobId end);

  store::IdFile file_;
  JobId next_ = 1;
  JobId requested_ = 0;
  std::atomic<JobId> reserved_ = 0;
  os::Background thread_{"ids"};
};

}  // namespace bulkhead::server
