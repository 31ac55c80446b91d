#pragma once

#include "bulkheadd/store/block.hpp"
#include "bulkheadd/store/sqlite.hpp"
#include "bulkheadd/store/token_index.hpp"

namespace bulkhead::store {

// The table `blocks`. A block is written once, and jobs leave it one by one. It is named by the id of its last job, and
// all its ids are above those of the block before.
class Blocks {
 public:
  // A block, and which of its jobs it still has.
  struct Loaded {
    JobId last = 0;
    std::string members;  // A bit for each job.
    Block jobs;

    [[nodiscard]] bool has(std::size_t place) const;
  };

  Result<> index_tokens(Database& database);

  Result<> add(Database& database, std::span<const StoredJob> jobs);
  Result<std::optional<StoredJob>> find(Database& database, JobId id);
  Result<std::optional<StoredJob>> take(Database& database, JobId id);
  Result<std::optional<JobId>> find_token(Database& database, std::string_view token);

  // The first that ends at or after `id`.
  static Result<std::optional<Loaded>> load(Database& database, JobId id);

  // Memory follows the table only once a transaction is known to have lasted.
  void end_transaction(bool is_committed);

 private:
  // Makes the block that would have the job `latest_`, and returns its place if it does.
  Result<std::optional<std::size_t>> look_up(Database& database, JobId id);
  Result<StoredJob> job_at(std::size_t place);

  std::optional<Loaded> latest_;  // A queue drains in order, so the next job is mostly in the same.
  std::vector<std::string> latest_tokens_;
  TokenIndex tokens_;
  std::vector<TokenIndex::Entry> added_;  // In this transaction.
  std::vector<TokenIndex::Entry> taken_;
};

}  // namespace bulkhead::store
