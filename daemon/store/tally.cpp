#include "store/tally.hpp"

#include <unistd.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/file.hpp"

namespace bulkhead::store {

Result<Tally> Tally::check(Database& database, const std::string& store) {
  Tally tally;
  tally.commits_ = TRY(database.number("SELECT value FROM settings WHERE name = 'commits'"));
  tally.file_ = os::open_file(path_for(store), O_RDWR | O_CREAT).value_or(os::Fd());  // The disk may be full.
  const std::int64_t counted = parse_integer(trim(os::read_all(tally.file_.get(), 32).value_or(""))).value_or(0);
  if (counted <= tally.commits_) return tally;
  return Failure(
      Error{text("its last {} cannot be read from its log", count_of(counted - tally.commits_, "commit")), kDamaged});
}

Result<> Tally::commit(Database& database) {
  changed_ = database.rows_changed_so_far() != rows_changed_;
  if (changed_) TRY(database.run("UPDATE settings SET value = ? WHERE name = 'commits'", {commits_ + 1}));
  TRY(database.run("COMMIT"));
  rows_changed_ = database.rows_changed_so_far();
  if (!changed_) return {};
  const std::string line = text("{:020}\n", ++commits_);
  [[maybe_unused]] const ssize_t written = ::pwrite(file_.get(), line.data(), line.size(), 0);
  return {};
}

}  // namespace bulkhead::store
