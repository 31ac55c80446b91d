#include "bulkheadd/store/blocks.hpp"

#include "bulkheadd/store/rows.hpp"

namespace bulkhead::store {
namespace {

bool has_bit(std::string_view bits, std::size_t place) {
  return place / 8 < bits.size() && (static_cast<unsigned char>(bits[place / 8]) & (1U << place % 8)) != 0;
}

void flip_bit(std::string& bits, std::size_t place) {
  bits[place / 8] = static_cast<char>(static_cast<unsigned char>(bits[place / 8]) ^ (1U << place % 8));
}

std::string sealed(std::string bytes) {
  packed::seal(bytes);
  return bytes;
}

Result<std::vector<std::string>> tokens_of(Database& database, JobId block) {
  std::vector<std::string> tokens;
  TRY(database.run("SELECT tokens FROM blocks WHERE last = ?", {block}, [&](const Row& row) -> Result<> {
    tokens = TRY(Block::decode_tokens(TRY(unseal(row, 0))));
    return {};
  }));
  return tokens;
}

}  // namespace

bool Blocks::Loaded::has(std::size_t place) const { return has_bit(members, place); }

Result<> Blocks::index_tokens(Database& database) {
  return database.run("SELECT last, members, tokens FROM blocks", {}, [&](const Row& row) -> Result<> {
    const std::string_view members = TRY(unseal(row, 1));
    const std::vector<std::string> tokens = TRY(Block::decode_tokens(TRY(unseal(row, 2))));
    for (std::size_t place = 0; place < tokens.size(); ++place) {
      if (tokens[place].empty() || !has_bit(members, place)) continue;
      tokens_.add(TokenIndex::entry_for(tokens[place], row.number(0)));
    }
    return {};
  });
}

Result<> Blocks::add(Database& database, std::span<const StoredJob> jobs) {
  const JobId last = jobs.back().job.record.id;
  std::string members((jobs.size() + 7) / 8, '\0');
  for (std::size_t place = 0; place < jobs.size(); ++place) {
    flip_bit(members, place);
    if (!jobs[place].token.empty()) added_.push_back(TokenIndex::entry_for(jobs[place].token, last));
  }
  return database.run(
      "INSERT INTO blocks VALUES (?, ?, ?, ?)",
      {last, Blob{sealed(members)}, Blob{sealed(Block::encode_tokens(jobs))}, Blob{sealed(Block::encode_jobs(jobs))}});
}

Result<std::optional<Blocks::Loaded>> Blocks::load(Database& database, JobId id) {
  std::optional<Loaded> loaded;
  TRY(database.run("SELECT last, members, jobs FROM blocks WHERE last >= ? ORDER BY last LIMIT 1", {id},
                   [&](const Row& row) -> Result<> {
                     std::string members(TRY(unseal(row, 1)));
                     Block jobs = TRY(Block::decode_jobs(TRY(unseal(row, 2))));
                     if (jobs.ids().back() != static_cast<JobId>(row.number(0))) return damaged_record();
                     loaded = {jobs.ids().back(), std::move(members), std::move(jobs)};
                     return {};
                   }));
  return loaded;
}

Result<std::optional<std::size_t>> Blocks::look_up(Database& database, JobId id) {
  const JobId last = TRY(database.number("SELECT min(last) FROM blocks WHERE last >= ?", {id}));
  if (last == 0) return std::nullopt;
  if (!latest_ || latest_->last != last) {
    latest_.reset();
    latest_tokens_ = TRY(tokens_of(database, last));
    latest_ = TRY(load(database, last));
  }
  const std::vector<JobId>& ids = latest_->jobs.ids();
  if (latest_tokens_.size() != ids.size()) return damaged_record();
  const std::size_t place = std::ranges::lower_bound(ids, id) - ids.begin();
  return ids[place] == id && latest_->has(place) ? std::optional(place) : std::nullopt;
}

Result<StoredJob> Blocks::job_at(std::size_t place) {
  Block& jobs = latest_->jobs;
  PendingJob job = TRY(jobs.job_at(place));
  Program launch = TRY(jobs.launch_at(place));
  return StoredJob{std::move(job), latest_tokens_[place], std::move(launch), jobs.context_at(place)};
}

Result<std::optional<StoredJob>> Blocks::find(Database& database, JobId id) {
  const std::optional<std::size_t> place = TRY(look_up(database, id));
  if (!place) return std::nullopt;
  return TRY(job_at(*place));
}

Result<std::optional<StoredJob>> Blocks::take(Database& database, JobId id) {
  const std::optional<std::size_t> place = TRY(look_up(database, id));
  if (!place) return std::nullopt;
  StoredJob job = TRY(job_at(*place));
  const JobId last = latest_->last;
  if (!job.token.empty()) taken_.push_back(TokenIndex::entry_for(job.token, last));
  flip_bit(latest_->members, *place);
  if (latest_->members.find_first_not_of('\0') == std::string::npos) {
    latest_.reset();
    TRY(database.run("DELETE FROM blocks WHERE last = ?", {last}));
  } else {
    TRY(database.run("UPDATE blocks SET members = ? WHERE last = ?", {Blob{sealed(latest_->members)}, last}));
  }
  return job;
}

Result<std::optional<JobId>> Blocks::find_token(Database& database, std::string_view token) {
  for (const JobId block : tokens_.blocks_for(token)) {
    TRY(look_up(database, block));
    const std::size_t place = std::ranges::find(latest_tokens_, token) - latest_tokens_.begin();
    if (latest_ && place < latest_tokens_.size() && latest_->has(place)) return latest_->jobs.ids()[place];
  }
  return std::nullopt;
}

void Blocks::end_transaction(bool is_committed) {
  if (is_committed) {
    for (const TokenIndex::Entry entry : added_) tokens_.add(entry);
    for (const TokenIndex::Entry entry : taken_) tokens_.remove(entry);
  } else {
    latest_.reset();
  }
  added_.clear();
  taken_.clear();
}

}  // namespace bulkhead::store
