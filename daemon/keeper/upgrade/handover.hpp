// What a keeper that stops leaves in the state folder for the next: its lineage, and the results that no daemon has
// acknowledged.
//
// The file is there all the time, with room for them, so a disk that fills meanwhile loses nothing. It is blank while a
// keeper runs: one that dies leaves no handover, and a new lineage begins.
#pragma once

#include <atomic>

#include "common/os/background.hpp"
#include "keeper/output/results.hpp"

namespace bulkhead::keeper {

struct Handover {
  Lineage lineage;
  std::vector<Ended> results;
  BULKHEAD_FIELDS(lineage, results)
};

class HandoverFile {
 public:
  explicit HandoverFile(const std::string& state_dir) : path_(state_dir + "/keeper.results") {}

  // Reads the file, and blanks it.
  Result<std::optional<Handover>> take();

  // Makes room on another thread, if it is needed. Captured output is not counted.
  void reserve(std::size_t results, std::size_t bytes_of_notes);

  // Blocks. Without room for the captured output, it leaves the results without that.
  Result<> leave(const Lineage& lineage, const Results& results);

 private:
  [[nodiscard]] Result<> allocate(std::size_t size) const;
  [[nodiscard]] Result<> write(const Handover& handover) const;

  std::string path_;
  std::size_t requested_ = 0;
  std::atomic<Instant> retry_at_ = kNever;  // After a request has failed.
  os::Background thread_{"handover"};
};

}  // namespace bulkhead::keeper
