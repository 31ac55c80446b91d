#pragma once

#include "cli/batch/batch_output.hpp"
#include "common/protocol/views.hpp"

namespace bulkhead::client {

// Counts how a batch's items ended, and lists those that failed.
class BatchTally {
 public:
  explicit BatchTally(BatchOutput& output) : output_(output) {}

  void add_result(std::string_view word, const api::ItemResult& result, bool is_a_call);
  void add_cancelled(std::uint64_t count) { cancelled_ += count; }
  void add_lost_retry() { ++lost_retries_; }

  [[nodiscard]] std::uint64_t ran() const { return ran_; }
  [[nodiscard]] std::uint64_t failed() const { return failed_; }
  [[nodiscard]] std::uint64_t cancelled() const { return cancelled_; }

  // Adds the summary to the output.
  void report();

 private:
  BatchOutput& output_;
  std::uint64_t ended_ = 0;
  std::uint64_t ran_ = 0;
  std::uint64_t failed_ = 0;
  std::uint64_t cancelled_ = 0;
  std::uint64_t degraded_ = 0;
  std::uint64_t lost_retries_ = 0;
  Spool failures_;
  bool has_listed_early_ = false;
};

}  // namespace bulkhead::client
