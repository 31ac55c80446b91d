#include "bulkheadd/store/pending_jobs.hpp"

#include "bulkheadd/store/rows.hpp"
#include "common/base/text.hpp"

namespace bulkhead::store {
namespace {

// Packing a block takes a few milliseconds, and reading a job from it a tenth of one.
constexpr std::uint64_t kJobsInABlock = 512;
constexpr std::size_t kMostBytesInABlock = std::size_t{1} << 20U;  // As rows.
constexpr std::uint64_t kLargestPackedJob = 32768;
constexpr std::size_t kMostContextsRemembered = 256;

// When SQLite moves a row between pages it may leave a copy behind, which `secure_delete` does not erase later. It
// moves only the row's start, which is less than a page. So a record that may hold a secret begins with a page of
// padding, in an entry that readers skip.
std::string encode_secret(const Program& launch) {
  constexpr std::size_t kPageSize = 4096;
  std::string blob;
  packed::write_entry(blob, "padding", std::string(kPageSize, '\0'));
  return blob + encode(launch);
}

// Leaves the launch only its folder, which `rerun` needs.
Result<ContextId> share_context(Database& database, std::string_view pool, Program& launch) {
  Program shared{.context = std::move(launch.context)};
  launch.context = {.cwd = std::exchange(shared.context.cwd, {})};
  std::string blob = encode_secret(shared);
  const std::uint64_t hash = std::hash<std::string>()(blob) ^ checksum(pool);
  // Only one is compared, so that hashes which were made to collide cost no time. It is compared without its
  // checksum, which takes longer than all the rest.
  const ContextId known = TRY(
      database.number("SELECT id FROM contexts WHERE id = (SELECT max(id) FROM contexts WHERE hash = ?) AND pool = ? "
                      "AND substr(context, 1, length(context) - 8) = ?",
                      {hash, pool, Blob{blob}}));
  if (known != 0) {
    TRY(database.run("UPDATE contexts SET jobs = jobs + 1 WHERE id = ?", {known}));
    return known;
  }
  packed::seal(blob);
  TRY(database.run("INSERT INTO contexts VALUES (NULL, 1, ?, ?, ?)", {hash, pool, Blob{blob}}));
  return database.number("SELECT last_insert_rowid()");
}

Result<> insert_rows(Database& database, const StoredJob& stored) {
  const JobRecord& record = stored.job.record;
  TRY(database.run(
      "INSERT INTO pending VALUES (?, ?, ?, ?, ?)",
      {record.id, text_or_null(record.pool), text_or_null(stored.token), Blob{pack(stored.job)}, stored.context}));
  std::string launch = stored.launch.input.empty() ? encode(stored.launch) : encode_secret(stored.launch);
  packed::seal(launch);
  return database.run("INSERT INTO launches VALUES (?, ?)", {record.id, Blob{launch}});
}

// Goes through the jobs of all blocks, a few at a time.
class BlockCursor {
 public:
  explicit BlockCursor(Database& database) : database_(database) {}

  Result<> pass_below(JobId limit, const PendingJobs::Use& use) {
    while (!is_at_end_) {
      if (!block_ || place_ == block_->jobs.ids().size()) {
        block_ = TRY(Blocks::load(database_, block_ ? block_->last + 1 : 0));
        place_ = 0;
        is_at_end_ = !block_;
        continue;
      }
      if (block_->jobs.ids()[place_] >= limit) break;
      if (block_->has(place_)) use(TRY(block_->jobs.job_at(place_)));
      ++place_;
    }
    return {};
  }

 private:
  Database& database_;
  std::optional<Blocks::Loaded> block_;
  std::size_t place_ = 0;
  bool is_at_end_ = false;
};

}  // namespace

Result<> PendingJobs::open(Database& database) {
  passed_ = TRY(database.number("SELECT max(last) FROM blocks"));
  return blocks_.index_tokens(database);
}

Result<> PendingJobs::insert(Database& database, const PendingJob& job, const std::string& token, Program launch) {
  const ContextId context = TRY(share_context(database, job.record.pool, launch));
  return insert_rows(database, {job, token, std::move(launch), context});
}

Result<> PendingJobs::unpack_job(Database& database, JobId id) {
  if (TRY(database.number("SELECT 1 FROM pending WHERE id = ?", {id})) != 0) return {};
  const std::optional<StoredJob> stored = TRY(blocks_.take(database, id));
  if (!stored) return {};
  TRY(insert_rows(database, *stored));
  // Release 0.2.0 packed jobs with input too, and their block must go for the input to be erased.
  return stored->launch.input.empty() ? Result<>() : unpack_block(database, id);
}

Result<> PendingJobs::unpack_block(Database& database, JobId member) {
  const std::optional<Blocks::Loaded> block = TRY(Blocks::load(database, member));
  if (!block || block->jobs.ids().front() > member) return {};
  for (const JobId id : block->jobs.ids()) {
    if (const std::optional<StoredJob> stored = TRY(blocks_.take(database, id))) TRY(insert_rows(database, *stored));
  }
  return {};
}

Words PendingJobs::variable_names_of(Database& database, ContextId context) {
  if (const auto known = variable_names_.find(context); known != variable_names_.end()) return known->second;
  if (variable_names_.size() == kMostContextsRemembered) variable_names_.clear();
  // A job must be able to end even if its context is damaged.
  const auto shared = select_one<Program>(database, "SELECT context FROM contexts WHERE id = ?", {context});
  return variable_names_[context] = shared && *shared ? names_of_variables((*shared)->context.env) : Words();
}

Result<> PendingJobs::release_context(Database& database, ContextId context) {
  TRY(database.run("UPDATE contexts SET jobs = jobs - 1 WHERE id = ?", {context}));
  TRY(database.run("DELETE FROM contexts WHERE id = ? AND jobs = 0", {context}));
  if (database.changed_a_row()) variable_names_.erase(context);  // Its id may be used again.
  return {};
}

void PendingJobs::end_transaction(bool is_committed) {
  blocks_.end_transaction(is_committed);
  if (!is_committed) variable_names_.clear();
}

Result<> PendingJobs::update(Database& database, const PendingJob& job) {
  TRY(unpack_job(database, job.record.id));
  return database.run("UPDATE pending SET job = ? WHERE id = ?", {Blob{pack(job)}, job.record.id});
}

Result<PendingJobs::Removed> PendingJobs::remove(Database& database, JobId id) {
  TRY(unpack_job(database, id));
  Removed removed;
  TRY(database.run("SELECT token, context FROM pending WHERE id = ?", {id}, [&](const Row& row) {
    removed = {std::string(row.bytes(0)), variable_names_of(database, row.number(1))};
    return release_context(database, row.number(1));
  }));
  TRY(database.run("DELETE FROM pending WHERE id = ?", {id}));
  return removed;
}

Result<bool> PendingJobs::pack_some(Database& database) {
  JobId end = TRY(database.number("SELECT id FROM pending WHERE id > ? ORDER BY id LIMIT 1 OFFSET ?",
                                  {passed_, kJobsInABlock - 1}));
  if (end == 0) return false;
  std::vector<StoredJob> jobs;
  std::size_t bytes = 0;
  JobId last_read = 0;
  const auto take = [&](const Row& row) -> Result<> {
    if (bytes > kMostBytesInABlock) return {};
    PendingJob job = TRY(unpack<PendingJob>(row, 0));
    Program launch = TRY(unpack<Program>(row, 1));
    bytes += row.bytes(0).size() + row.bytes(1).size();
    last_read = job.record.id;
    if (!launch.input.empty()) return {};
    ContextId context = row.number(3);
    if (context == 0) context = TRY(share_context(database, job.record.pool, launch));
    jobs.push_back({std::move(job), std::string(row.bytes(2)), std::move(launch), context});
    return {};
  };
  TRY(
      database.run("SELECT job, launch, token, context FROM pending JOIN launches USING (id) "
                   "WHERE id > ? AND id <= ? AND length(job) + length(launch) <= ? ORDER BY id",
                   {passed_, end, kLargestPackedJob}, take));
  if (bytes > kMostBytesInABlock) end = last_read;
  for (const StoredJob& stored : jobs) {
    TRY(database.run("DELETE FROM pending WHERE id = ?", {stored.job.record.id}));
    TRY(database.run("DELETE FROM launches WHERE id = ?", {stored.job.record.id}));
  }
  if (!jobs.empty()) TRY(blocks_.add(database, jobs));
  passed_ = end;  // If the commit fails, these stay rows.
  return true;
}

Result<std::optional<Program>> PendingJobs::launch_of(Database& database, JobId id) {
  auto launch = TRY(select_one<Program>(database, "SELECT launch FROM launches WHERE id = ?", {id}));
  ContextId context = TRY(database.number("SELECT context FROM pending WHERE id = ?", {id}));
  if (auto stored = launch ? std::nullopt : TRY(blocks_.find(database, id))) {
    launch = std::move(stored->launch);
    context = stored->context;
  }
  if (!launch || context == 0) return launch;
  auto shared = TRY(select_one<Program>(database, "SELECT context FROM contexts WHERE id = ?", {context}));
  if (!shared) return Failure(Error{text("job {} has lost its environment", id), kDamaged});
  shared->context.cwd = std::move(launch->context.cwd);
  launch->context = std::move(shared->context);
  return launch;
}

Result<std::optional<JobId>> PendingJobs::find_token(Database& database, const std::string& token) {
  const JobId id = TRY(database.number("SELECT id FROM pending WHERE token = ?", {text_or_null(token)}));
  if (id != 0) return id;
  return blocks_.find_token(database, token);
}

Result<std::set<std::string>> PendingJobs::pools(Database& database) {
  std::set<std::string> pools;
  TRY(database.run("SELECT pool FROM pending UNION SELECT pool FROM contexts", {}, [&](const Row& row) -> Result<> {
    pools.emplace(row.bytes(0));
    return {};
  }));
  return pools;
}

Result<JobId> PendingJobs::highest_id(Database& database) {
  return TRY(
      database.number("SELECT max(coalesce((SELECT max(id) FROM pending), 0), "
                      "coalesce((SELECT max(last) FROM blocks), 0))"));
}

Result<> PendingJobs::each(Database& database, const Use& use) {
  BlockCursor packed_jobs(database);
  TRY(database.run("SELECT id, job FROM pending ORDER BY id", {}, [&](const Row& row) -> Result<> {
    TRY(packed_jobs.pass_below(row.number(0), use));
    use(TRY(unpack<PendingJob>(row, 1)));
    return {};
  }));
  return packed_jobs.pass_below(UINT64_MAX, use);
}

}  // namespace bulkhead::store
