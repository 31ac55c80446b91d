#pragma once

#include <map>
#include <set>

#include "bulkheadd/store/blocks.hpp"

namespace bulkhead::store {

// Detached jobs that have not finished.
//
// A job begins as a row of `pending` and one of `launches`. Where a queue grows long, its rows are packed into blocks,
// and a job gets its rows back when it changes. Either way its environment and limits are in `contexts`, once for all
// jobs of a pool that have the same, and go with the last of them. A job with input is never packed, since its input
// must be erased when it ends, and a block lasts as long as any of its jobs.
class PendingJobs {
 public:
  using Use = std::function<void(PendingJob&&)>;

  struct Removed {
    std::string token;
    Words variable_names;  // Empty for a job of schema 1, whose launch has its environment.
  };

  Result<> open(Database& database);

  static Result<> insert(Database& database, const PendingJob& job, const std::string& token, Program launch);
  Result<> update(Database& database, const PendingJob& job);
  // Its row of `launches` stays.
  Result<Removed> remove(Database& database, JobId id);

  // Makes a block, if enough rows have come since the last. Returns whether there were.
  Result<bool> pack_some(Database& database);
  void end_transaction(bool is_committed);

  // Also that of a finished job, for as long as it has its row.
  Result<std::optional<Program>> launch_of(Database& database, JobId id);
  Result<std::optional<JobId>> find_token(Database& database, const std::string& token);
  static Result<std::set<std::string>> pools(Database& database);
  static Result<JobId> highest_id(Database& database);

  // In the order of their ids.
  static Result<> each(Database& database, const Use& use);

 private:
  Result<> unpack_job(Database& database, JobId id);
  Result<> unpack_block(Database& database, JobId member);
  Words variable_names_of(Database& database, ContextId context);
  Result<> release_context(Database& database, ContextId context);

  Blocks blocks_;
  std::map<ContextId, Words> variable_names_;  // Of some contexts, which may be large and serve many jobs.
  JobId passed_ = 0;                           // No row up to this one will be packed.
};

}  // namespace bulkhead::store
