#pragma once

#include <deque>
#include <span>

#include "bulkheadd/store/store.hpp"

namespace bulkhead::server {

// Operations that go to the store's thread together, and what comes back with them.
struct StoreGroup {
  enum class Kind { read, write, insistent_write };

  struct Operation {
    Kind kind = Kind::read;
    std::function<Result<>(store::Store&)> work;
    std::function<void(const Result<>&)> done;
    Result<> result = {};
  };

  // Blocks. The writes share one commit if they can, and the reads follow. The store is made if there is none yet.
  void carry_out(std::optional<store::Store>& store, const std::string& state_dir);

  std::deque<Operation> operations;
  HistorySpec bounds;
  bool scrub = false;             // If the store needs it.
  std::optional<Error> obstacle;  // Why no further write is tried.

  std::optional<Result<>> health;  // Absent if the group has learnt nothing of it.
  std::optional<WallTime> next_pruning;
  bool has_store = false;
  bool has_scrubbed = false;
  bool needs_scrubbing = false;

 private:
  void write(store::Store& store, std::vector<Operation*> writes);
  void commit(store::Store& store, std::span<Operation* const> writes, const Operation& pruning);
  void read(store::Store& store);
  [[nodiscard]] bool has_found_damage() const;
};

}  // namespace bulkhead::server
