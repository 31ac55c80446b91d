#pragma once

#include <memory>
#include <span>

#include "bulkheadd/store/block_records.hpp"
#include "common/base/result.hpp"
#include "common/model/saved_job.hpp"

namespace bulkhead::store {

using ContextId = std::int64_t;

// All that the store has of a detached job that is unfinished. The launch lacks what is in the shared context.
struct StoredJob {
  PendingJob job;
  std::string token;
  Program launch;
  ContextId context = 0;
};

// Some hundred jobs, compressed together. What differs from job to job is in columns, and the rest is kept once for all
// that agree in it. So a job takes about as much room as it has news, and is read without parsing a record.
class Block {
 public:
  // The tokens are apart, since a start reads them by themselves.
  static std::string encode_tokens(std::span<const StoredJob> jobs);
  static Result<std::vector<std::string>> decode_tokens(std::string_view bytes);

  // The jobs are in the order of their ids.
  static std::string encode_jobs(std::span<const StoredJob> jobs);
  static Result<Block> decode_jobs(std::string_view bytes);

  [[nodiscard]] const std::vector<JobId>& ids() const { return ids_; }
  Result<PendingJob> job_at(std::size_t place);
  [[nodiscard]] Result<Program> launch_at(std::size_t place) const;
  [[nodiscard]] ContextId context_at(std::size_t place) const { return static_cast<ContextId>(contexts_[place]); }

 private:
  using Numbers = std::vector<std::uint64_t>;

  void for_each_column(const auto& use) {
    use(stored_.job, job_shapes_);
    use(stored_.launch, launch_shapes_);
    use(stored_.context, contexts_);
    use(stored_.id, ids_);
    use(stored_.arrived, arrivals_);
    use(stored_.clock_offset, clock_offsets_);
    use(stored_.fingerprint, fingerprints_);
  }

  [[nodiscard]] Words argv_at(std::size_t place) const;

  v2::Jobs stored_;
  Numbers ids_;
  Numbers arrivals_;
  Numbers clock_offsets_;
  Numbers fingerprints_;
  Numbers contexts_;
  Numbers job_shapes_;
  Numbers launch_shapes_;
  std::vector<std::unique_ptr<const PendingJob>> decoded_shapes_;  // Each when it is first needed.
};

}  // namespace bulkhead::store
