#pragma once

// Counts the commits, in the store and in a file beside it.
//
// SQLite takes a damaged log for one that a crash cut short, and silently drops the commits from there on. The file is
// written only after a commit is on disk, so it needs no sync of its own, and a store that is behind it has lost data.

#include "bulkheadd/store/sqlite.hpp"
#include "common/os/fd.hpp"

namespace bulkhead::store {

class Tally {
 public:
  static std::string path_for(const std::string& store) { return store + "-commits"; }
  static Result<Tally> check(Database& database, const std::string& store);

  // Ends the open transaction.
  Result<> commit(Database& database);
  // Whether the last one changed anything.
  [[nodiscard]] bool has_changed() const { return changed_; }

 private:
  os::Fd file_;
  std::int64_t commits_ = 0;
  std::int64_t rows_changed_ = 0;
  bool changed_ = false;
};

}  // namespace bulkhead::store
