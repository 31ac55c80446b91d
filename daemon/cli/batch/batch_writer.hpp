#pragma once

#include <unistd.h>

#include <memory>

#include "cli/batch/job_log.hpp"
#include "cli/output/outbox.hpp"
#include "cli/output/tagger.hpp"

namespace bulkhead::client {

struct Parcel {
  int destination = STDOUT_FILENO;
  Spool bytes = {};
  std::shared_ptr<Tagger> tagger = {};  // One for all parcels of a stream, since a line may span them.
  std::string log_line = {};            // For the job log, once the bytes and all before them have been written.

  [[nodiscard]] bool empty() const { return bytes.size() == 0 && log_line.empty(); }
};

// Writes a batch's output and its job log in one order, so that no kill leaves an item logged and its output lost.
// Tags are added only here, and take no room while output is held.
class BatchWriter {
 public:
  explicit BatchWriter(const JobLog* log) : log_(log) {}

  void add(Parcel parcel) { parcels_.push_back(std::move(parcel)); }
  [[nodiscard]] bool empty() const { return outbox_.empty() && parcels_.empty(); }

  // These are as those of Outbox.
  [[nodiscard]] int next_fd() const { return outbox_.empty() ? parcels_.front().destination : outbox_.next_fd(); }
  Result<> write_some();
  Result<> finish();

 private:
  Result<> note_failure(Result<> result);
  Result<> refill();
  Result<> tag_a_piece(Parcel& parcel);
  Result<> write_to_log(std::string_view line);

  const JobLog* log_;
  std::deque<Parcel> parcels_;
  std::uint64_t tagged_ = 0;  // Of the first parcel's bytes.
  std::string buffer_;
  Outbox outbox_;
  bool has_failed_ = false;
};

}  // namespace bulkhead::client
