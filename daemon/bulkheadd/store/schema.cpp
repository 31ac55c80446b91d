#include "bulkheadd/store/schema.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "bulkheadd/store/tally.hpp"
#include "common/base/text.hpp"
#include "common/os/file.hpp"

namespace bulkhead::store {
namespace {

// Columns hold what is searched. The rest is in blobs, in the packed format and with a checksum.
constexpr const char* kFirstSchema = R"sql(
  PRAGMA auto_vacuum = INCREMENTAL;
  PRAGMA user_version = 1;
  BEGIN;

  -- Detached jobs that have not finished.
  CREATE TABLE pending (id INTEGER PRIMARY KEY, pool TEXT NOT NULL, token TEXT, job BLOB NOT NULL);
  CREATE INDEX pending_tokens ON pending (token) WHERE token IS NOT NULL;

  -- Their arguments and environments, which a restart need not read.
  CREATE TABLE launches (id INTEGER PRIMARY KEY, launch BLOB NOT NULL);

  -- The jobs that they come after and that have yet to succeed.
  CREATE TABLE dependencies (earlier INTEGER, job INTEGER, PRIMARY KEY (earlier, job)) WITHOUT ROWID;

  -- History. Times are microseconds since 1970, and size is that of the record with its output.
  CREATE TABLE finished (id INTEGER PRIMARY KEY, pool TEXT NOT NULL, token TEXT, detached INTEGER NOT NULL,
                         time INTEGER NOT NULL, size INTEGER NOT NULL, job BLOB NOT NULL);
  CREATE INDEX finished_tokens ON finished (token) WHERE token IS NOT NULL;
  CREATE INDEX finished_times ON finished (detached, time);

  CREATE INDEX finished_outputs ON finished (time) WHERE size > length(job);
  CREATE TABLE alerts (id INTEGER PRIMARY KEY, time INTEGER NOT NULL, alert BLOB NOT NULL);
  CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB NOT NULL);
  INSERT INTO settings VALUES ('commits', 0);
  COMMIT;
  PRAGMA journal_mode = WAL;
)sql";

// See pending_jobs.hpp.
constexpr const char* kToSecondSchema = R"sql(
  PRAGMA user_version = 2;

  -- Each is a launch that has nothing but surroundings, and `jobs` counts the unfinished ones that use it.
  CREATE TABLE contexts (id INTEGER PRIMARY KEY, jobs INTEGER NOT NULL, hash INTEGER NOT NULL, pool TEXT NOT NULL,
                         context BLOB NOT NULL);
  CREATE INDEX context_hashes ON contexts (hash);

  -- NULL for a job of schema 1, whose launch has its own.
  ALTER TABLE pending ADD COLUMN context INTEGER;

  CREATE TABLE blocks (last INTEGER PRIMARY KEY, members BLOB NOT NULL, tokens BLOB NOT NULL, jobs BLOB NOT NULL);
)sql";

// With an exclusive lock there is no shared-memory file, which could not be made on a full disk.
constexpr const char* kBeforeReading = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY";
constexpr const char* kBeforeWriting = "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON";

// Under another name, so that a store is never seen half made, and an empty file is always damage.
Result<> create(const std::string& path) {
  const std::string draft = path + ".new";
  TRY(os::open_file(draft, O_WRONLY | O_CREAT | O_TRUNC));
  ::unlink((draft + "-journal").c_str());
  ::unlink(Tally::path_for(path).c_str());
  // The log of a store that was moved aside without it may hold that store's latest jobs.
  static_cast<void>(std::rename((path + "-wal").c_str(), (path + "-wal.old").c_str()));
  {
    Database database = TRY(Database::open(draft));
    TRY(database.script(kBeforeReading));
    TRY(database.script(kFirstSchema));
  }
  if (std::rename(draft.c_str(), path.c_str()) != 0) return fail_errno("cannot rename {}", draft);
  return os::sync_folder_of(path);
}

Failure damaged(std::string_view what) { return Failure(Error{printable(shorten(what, 200)), kDamaged}); }

}  // namespace

Result<Database> open_checked(const std::string& path) {
  if (!os::exists(path)) TRY(create(path));
  struct stat status {};
  if (::stat(path.c_str(), &status) == 0 && status.st_size < 512) return damaged("it is cut short");
  // The check below reads every page, in an order that defeats read-ahead. This must come before SQLite opens the file:
  // closing any descriptor of it drops the process's locks on it.
  os::prefetch(path, status.st_size);

  Database database = TRY(Database::open(path));
  TRY(database.script(kBeforeReading));
  const std::int64_t version = TRY(database.number("PRAGMA user_version"));
  if (version > kSchemaVersion) {
    return Failure(
        Error{text("it has schema version {}, and this bulkhead knows only {}", version, kSchemaVersion), kTooNew});
  }
  if (version < 1) return damaged("it has no schema version");
  TRY(database.run("PRAGMA quick_check(1)", {}, [](const Row& row) -> Result<> {
    const std::string_view verdict = row.bytes(0);
    if (verdict != "ok") return damaged(verdict.substr(verdict.find('\n') + 1));
    return {};
  }));
  TRY(database.script(kBeforeWriting));
  return database;
}

Result<bool> is_outdated(Database& database) { return TRY(database.number("PRAGMA user_version")) < kSchemaVersion; }

Result<> migrate(Database& database) { return database.script(kToSecondSchema); }

void add_optional_indexes(Database& database) {
  static_cast<void>(database.script("CREATE INDEX IF NOT EXISTS finished_pools ON finished (pool)"));
}

}  // namespace bulkhead::store
