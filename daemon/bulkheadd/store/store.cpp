#include "bulkheadd/store/store.hpp"

#include <sys/stat.h>

#include <map>

#include "bulkheadd/store/rows.hpp"
#include "bulkheadd/store/schema.hpp"
#include "common/os/file.hpp"
#include "common/os/output_log.hpp"

namespace bulkhead::store {
namespace {

constexpr std::int64_t kMostAlerts = 10'000;
constexpr int kMostPrunedAtOnce = 2000;  // So that no commit takes long.
constexpr std::uint64_t kFirstPieceOfBallast = 65536;

using Alerts = std::vector<AlertSpan>;
using Pools = std::vector<SavedPool>;

bool lacked_room(const Result<>& result) { return !result && result.error().number == kFull; }

Value time_value(WallTime time) { return std::int64_t{time.time_since_epoch().count()}; }
Value flag_value(bool flag) { return std::int64_t{flag ? 1 : 0}; }

// Only an unfinished job needs its fingerprint, against which guesses at its input could be checked.
std::string pack_without_fingerprint(const FinishedJob& job) {
  if (job.record.links->fingerprint == 0) return pack(job);
  FinishedJob plain = job;
  plain.record.links.edit().fingerprint = 0;
  return pack(plain);
}

}  // namespace

std::string output_folder(const std::string& state_dir, JobId id, unsigned launch) {
  return text("{}/output/{}.{}", state_dir, id, launch);
}

std::string store_path(const std::string& state_dir) { return state_dir + "/bulkhead.db"; }

Result<Store> Store::open(const std::string& state_dir) {
  TRY(os::make_folders(state_dir + "/output", 0700));
  Database database = TRY(open_checked(store_path(state_dir)));
  Tally tally = TRY(Tally::check(database, store_path(state_dir)));
  Store store(std::move(database), std::move(tally), state_dir);
  store.is_full_ = !store.ballast_.is_whole() && !store.regain_room();
  if (TRY(is_outdated(store.database_))) TRY(store.transact([&] { return migrate(store.database_); }, Space::ballast));
  if (!store.is_full_) add_optional_indexes(store.database_);
  TRY(store.pending_.open(store.database_));
  return store;
}

Result<> Store::transact(const Writes& writes, Space space) {
  if (space == Space::free && is_full_ && !regain_room()) return Failure(disk_is_full());
  Result<> result = try_to_commit(writes);
  if (!lacked_room(result)) return result;
  is_full_ = true;
  if (space == Space::free) return result;

  for (std::uint64_t piece = kFirstPieceOfBallast;; piece *= 2) {
    static_cast<void>(rewind_log());  // It may lack room too, and is then tried again with the next piece.
    result = try_to_commit(writes);
    if (!lacked_room(result) || !ballast_.give_up(piece)) return result;
  }
}

Result<> Store::try_to_commit(const Writes& writes) {
  TRY(database_.run("BEGIN"));
  latest_jobs_.clear();
  auto result = writes();
  for (const auto& [user, id] : latest_jobs_) {
    if (result) result = database_.run("REPLACE INTO settings VALUES ('latest/' || ?, ?)", {std::int64_t{user}, id});
  }
  if (result) result = tally_.commit(database_);
  needs_scrubbing_ = needs_scrubbing_ || tally_.has_changed();
  if (!result) {
    static_cast<void>(database_.run("ROLLBACK"));  // After some errors SQLite has done that already.
    totals_.reset();
  }
  pending_.end_transaction(result.has_value());
  return result;
}

// The log has what the ballast gave up, and what a commit took before it failed.
bool Store::regain_room() {
  struct stat log {};
  ::stat((store_path(state_dir_) + "-wal").c_str(), &log);
  if (!ballast_.would_fit(log.st_size)) return false;
  if (is_full_) static_cast<void>(truncate_log());
  is_full_ = !ballast_.refill();
  return !is_full_;
}

// Both move the log into the store. After this one its file keeps its space, and the next commit writes over it.
Result<> Store::rewind_log() { return database_.run("PRAGMA wal_checkpoint(RESTART)"); }
Result<> Store::truncate_log() { return database_.run("PRAGMA wal_checkpoint(TRUNCATE)"); }

Result<> Store::insert(const PendingJob& job, const std::string& token, const Program& launch,
                       const std::vector<JobId>& after) {
  const JobId id = job.record.id;
  TRY(PendingJobs::insert(database_, job, token, launch));
  latest_jobs_[job.record.user] = id;
  if (launch.rerun_of != 0) {
    const JobId first = TRY(first_run_of(launch.rerun_of));
    TRY(database_.run("REPLACE INTO settings VALUES ('first/' || ?1, ?2), ('rerun/' || ?2, ?1)", {id, first}));
  }
  for (const JobId earlier : after)
    TRY(database_.run("INSERT OR IGNORE INTO dependencies VALUES (?, ?)", {earlier, id}));
  return {};
}

Result<> Store::update(const PendingJob& job) { return pending_.update(database_, job); }

Result<> Store::finish(const FinishedJob& job, const std::string& token) {
  const JobId id = job.record.id;
  const bool detached = job.record.kind == JobKind::submit;
  const std::string blob = pack_without_fingerprint(job);
  std::uint64_t size = blob.size();
  for (unsigned launch = 1; job.record.logged && launch <= job.result.launches(); ++launch) {
    size += os::measure_log(output_folder(state_dir_, id, launch)).kept;
  }
  PendingJobs::Removed removed;
  if (detached) {
    removed = TRY(pending_.remove(database_, id));
    size += TRY(keep_for_rerun(id, std::move(removed.variable_names)));
  }
  Totals* sums = TRY(totals());
  TRY(database_.run("INSERT OR IGNORE INTO finished VALUES (?, ?, ?, ?, ?, ?, ?)",
                    {id, text_or_null(job.record.pool), text_or_null(token.empty() ? removed.token : token),
                     flag_value(detached), time_value(job.result.finished), size, Blob{blob}}));
  if (database_.changed_a_row()) {
    sums->jobs.at(detached ? 1 : 0) += 1;
    sums->size += size;
  }
  if (job.result.ending.outcome == Outcome::succeeded)
    TRY(database_.run("DELETE FROM dependencies WHERE earlier = ?", {id}));
  if (!detached) return {};
  for (const JobId earlier : job.record.terms->after) {
    TRY(database_.run("DELETE FROM dependencies WHERE earlier = ? AND job = ?", {earlier, id}));
  }
  return {};
}

// Erases the launch's input, and the environment that one of schema 1 has. Returns the size of the rest.
Result<std::uint64_t> Store::keep_for_rerun(JobId id, Words variable_names) {
  std::optional<Program> launch = launch_of(id).value_or(std::nullopt);
  if (!launch) {
    TRY(database_.run("DELETE FROM launches WHERE id = ?", {id}));  // It may be damaged.
    return 0;
  }
  if (variable_names.empty()) variable_names = names_of_variables(launch->context.env);
  if (!variable_names.empty()) launch->variable_names = std::move(variable_names);
  if (!launch->input.empty()) launch->had_input = has_input_to_scrub_ = true;
  launch->input.clear();
  launch->context = {.cwd = std::move(launch->context.cwd)};
  const std::string blob = pack(*launch);
  TRY(database_.run("UPDATE launches SET launch = ? WHERE id = ?", {Blob{blob}, id}));
  return blob.size();
}

Result<bool> Store::pack_queue() { return is_full_ ? false : pending_.pack_some(database_); }

Result<> Store::add_alert(const AlertSpan& alert) {
  TRY(database_.run("INSERT INTO alerts (time, alert) VALUES (?, ?)",
                    {time_value(alert.until.value_or(alert.since)), Blob{pack(alert)}}));
  return database_.run("DELETE FROM alerts WHERE id <= last_insert_rowid() - ?", {kMostAlerts});
}

Result<> Store::save_open_alerts(const std::vector<AlertSpan>& alerts) {
  return database_.run("REPLACE INTO settings VALUES ('alerts', ?)", {Blob{pack(alerts)}});
}

Result<> Store::end_open_alerts(WallTime now) {
  auto open = TRY(select_one<Alerts>(database_, "DELETE FROM settings WHERE name = 'alerts' RETURNING value"));
  for (const AlertSpan& alert : open.value_or(Alerts())) TRY(add_alert({alert.kind, alert.pool, alert.since, now}));
  return {};
}

Result<> Store::save_pools(const std::vector<SavedPool>& pools) {
  return database_.run("REPLACE INTO settings VALUES ('pools', ?)", {Blob{pack(pools)}});
}

Result<> Store::probe() { return database_.run("REPLACE INTO settings VALUES ('probe', randomblob(65536))"); }

Result<Store::Totals*> Store::totals() {
  if (totals_) return &*totals_;
  Totals counted;
  TRY(database_.run("SELECT count(*), total(detached), total(size) FROM finished", {}, [&](const Row& row) -> Result<> {
    counted.jobs[1] = row.number(1);
    counted.jobs[0] = row.number(0) - counted.jobs[1];
    counted.size = row.number(2);
    return {};
  }));
  return &totals_.emplace(counted);
}

Result<Store::Oldest> Store::oldest(bool detached) {
  Oldest found;
  TRY(database_.run("SELECT id, time, size FROM finished WHERE detached = ? ORDER BY time LIMIT 1",
                    {flag_value(detached)}, [&](const Row& row) -> Result<> {
                      found = {static_cast<JobId>(row.number(0)), WallTime(Duration(row.number(1))),
                               static_cast<std::uint64_t>(row.number(2))};
                      return {};
                    }));
  return found;
}

// Detached jobs are counted apart, so that a large batch does not push out results that nobody has seen yet.
Result<std::optional<WallTime>> Store::prune(const HistorySpec& bounds, WallTime now) {
  const Totals* sums = TRY(totals());
  std::array<Oldest, 2> heads{TRY(oldest(false)), TRY(oldest(true))};
  for (int pruned = 0; pruned < kMostPrunedAtOnce; ++pruned) {
    const bool too_many = std::max(sums->jobs[0], sums->jobs[1]) > bounds.jobs;
    const bool detached = too_many ? sums->jobs[1] > bounds.jobs : heads[1].time < heads[0].time;
    Oldest& head = heads.at(detached ? 1 : 0);
    if (head.id == 0) return std::nullopt;
    const bool may_stay = !too_many && head.time + bounds.age > now;
    if (may_stay && sums->size <= bounds.size) return head.time + bounds.age;
    if (may_stay && TRY(drop_oldest_output())) {
      heads[1] = TRY(oldest(true));
      continue;
    }
    TRY(forget(head, detached));
    head = TRY(oldest(detached));
  }
  return now;
}

// Output goes before its record changes: after a crash in between, the record is pruned again, while output would be
// left for good.
void Store::remove_output(const FinishedJob& job) const {
  for (unsigned launch = 1; job.record.logged && launch <= job.result.launches(); ++launch) {
    os::remove_tree(output_folder(state_dir_, job.record.id, launch));
  }
}

// Whether there was any.
Result<bool> Store::drop_oldest_output() {
  auto job = TRY(
      select_one<FinishedJob>(database_, "SELECT job FROM finished WHERE size > length(job) ORDER BY time LIMIT 1"));
  if (!job) return false;
  remove_output(*job);
  TRY(database_.run("DELETE FROM launches WHERE id = ?", {job->record.id}));
  job->result.usage.output_dropped = job->result.usage.output_bytes;
  const std::string blob = pack(*job);
  totals_->size += blob.size() - TRY(database_.number("SELECT size FROM finished WHERE id = ?", {job->record.id}));
  TRY(database_.run("UPDATE finished SET job = ?1, size = length(?1) WHERE id = ?2", {Blob{blob}, job->record.id}));
  return true;
}

Result<> Store::forget(const Oldest& job, bool detached) {
  if (const auto found = detached ? TRY(find(job.id)) : std::nullopt) remove_output(*found);
  totals_->jobs.at(detached ? 1 : 0) -= 1;
  totals_->size -= job.size;
  if (detached) {
    TRY(database_.run("DELETE FROM launches WHERE id = ?", {job.id}));
    if (const JobId first = TRY(first_run_of(job.id)); first != job.id) {
      TRY(database_.run("DELETE FROM settings WHERE name = 'first/' || ?", {job.id}));
      TRY(database_.run("DELETE FROM settings WHERE name = 'rerun/' || ? AND value = ?", {first, job.id}));
    }
  }
  return database_.run("DELETE FROM finished WHERE id = ?", {job.id});
}

Result<> Store::scrub() {
  has_input_to_scrub_ = false;
  if (!ballast_.is_whole()) return rewind_log();  // Whoever has filled the disk would take the log's space too.
  needs_scrubbing_ = false;
  // After a long queue has drained, the file shrinks again, a little at a time.
  if (TRY(database_.number("PRAGMA freelist_count")) > 1000) {
    TRY(database_.run("PRAGMA incremental_vacuum(5000)"));
    needs_scrubbing_ = true;
  }
  return truncate_log();
}

Result<std::optional<Program>> Store::launch_of(JobId id) { return pending_.launch_of(database_, id); }

Result<std::optional<FinishedJob>> Store::find(JobId id) {
  return select_one<FinishedJob>(database_, "SELECT job FROM finished WHERE id = ?", {id});
}

// The setting first/ID leads from a rerun to the first run, and rerun/ID from the first run to the latest. Each stays
// for as long as its rerun does.
Result<JobId> Store::first_run_of(JobId id) {
  const JobId first = TRY(database_.number("SELECT value FROM settings WHERE name = 'first/' || ?", {id}));
  return first == 0 ? id : first;
}

Result<JobId> Store::latest_run_of(JobId id) {
  const JobId first = TRY(first_run_of(id));
  const JobId latest = TRY(database_.number("SELECT value FROM settings WHERE name = 'rerun/' || ?", {first}));
  return std::max(id, latest);
}

Result<JobId> Store::latest_job_of(Uid user) {
  return TRY(database_.number("SELECT value FROM settings WHERE name = 'latest/' || ?", {std::int64_t{user}}));
}

Result<std::optional<JobId>> Store::find_token(const std::string& token) {
  const JobId id = TRY(database_.number("SELECT id FROM finished WHERE token = ?", {text_or_null(token)}));
  if (id != 0) return id;
  return pending_.find_token(database_, token);
}

Result<std::vector<FinishedJob>> Store::history(const HistoryFilter& filter) {
  if (!filter.pool) {
    return select<FinishedJob>(database_, "SELECT job FROM finished WHERE id >= ? AND time >= ? ORDER BY id LIMIT ?",
                               {filter.from, time_value(filter.since), filter.limit});
  }
  return select<FinishedJob>(database_,
                             "SELECT job FROM finished WHERE pool = ? AND id >= ? AND time >= ? ORDER BY id LIMIT ?",
                             {text_or_null(*filter.pool), filter.from, time_value(filter.since), filter.limit});
}

Result<std::vector<AlertSpan>> Store::alerts_since(WallTime since) {
  return select<AlertSpan>(database_, "SELECT alert FROM alerts WHERE time >= ? ORDER BY id", {time_value(since)});
}

Result<std::vector<SavedPool>> Store::saved_pools() {
  auto saved = TRY(select_one<Pools>(database_, "SELECT value FROM settings WHERE name = 'pools'"));
  return std::move(saved).value_or(Pools());
}

Result<std::set<std::string>> Store::pools_with_pending_jobs() { return PendingJobs::pools(database_); }

Result<JobId> Store::highest_id() {
  const JobId finished = TRY(database_.number("SELECT max(id) FROM finished"));
  return std::max(finished, TRY(PendingJobs::highest_id(database_)));
}

Result<> Store::each_pending(const std::function<void(PendingJob&&, std::vector<JobId>)>& use) {
  std::map<JobId, std::vector<JobId>> after;
  TRY(database_.run("SELECT job, earlier FROM dependencies", {}, [&](const Row& row) -> Result<> {
    after[row.number(0)].push_back(row.number(1));
    return {};
  }));
  return PendingJobs::each(database_, [&](PendingJob&& job) {
    auto earlier = after.extract(job.record.id);
    use(std::move(job), earlier ? std::move(earlier.mapped()) : std::vector<JobId>());
  });
}

}  // namespace bulkhead::store
