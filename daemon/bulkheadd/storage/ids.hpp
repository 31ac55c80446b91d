#pragma once

#include <atomic>

#include "bulkheadd/store/id_file.hpp"
#include "common/os/background.hpp"
#include "core/lifecycle/id_source.hpp"

namespace bulkhead::server {

// Gives out job ids, from blocks that are reserved on disk well ahead. A crash skips the rest of its block.
class Ids : public lifecycle::IdSource {
 public:
  explicit Ids(store::IdFile file) : file_(std::move(file)) {}

  // Blocks. `highest_known` matters only if the file was lost.
  void start(JobId highest_known);

  [[nodiscard]] Result<JobId> peek() override;
  JobId take() override { return next_++; }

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
