#include "bulkheadd/store/tally.hpp"

#include "bulkheadd/store/counter.hpp"
#include "common/base/text.hpp"
#include "common/os/file.hpp"

namespace bulkhead::store {

Result<Tally> Tally::check(Database& database, const std::string& store) {
  Tally tally;
  tally.commits_ = TRY(database.number("SELECT value FROM settings WHERE name = 'commits'"));
  tally.file_ = os::open_file(path_for(store), O_RDWR | O_CREAT).value_or(os::Fd());  // The disk may be full.
  const auto counted = read_counter<std::int64_t>(tally.file_.get());
  if (counted <= tally.commits_) return tally;
  return Failure(
      Error{text("its last {} cannot be read from its log", count_of(counted - tally.commits_, "commit")), kDamaged});
}

Result<> Tally::commit(Database& database) {
  changed_ = database.rows_changed_so_far() != rows_changed_;
  if (changed_) TRY(database.run("UPDATE settings SET value = ? WHERE name = 'commits'", {commits_ + 1}));
  TRY(database.run("COMMIT"));
  rows_changed_ = database.rows_changed_so_far();
  if (changed_) write_counter(file_.get(), ++commits_);
  return {};
}

}  // namespace bulkhead::store
