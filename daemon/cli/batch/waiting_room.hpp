#pragma once

#include <map>
#include <vector>

#include "cli/batch/batch_writer.hpp"

namespace bulkhead::client {

// For -k: the output of items that have ended before an earlier one.
//
// Nothing is refused here, since an item that could not get rid of its output would keep its slot from the one that all
// wait for. It is bounded by how many items the batch lets out.
class WaitingRoom {
 public:
  void add(std::uint64_t index, std::vector<Parcel> parcels);
  // Those of all items before `index`, in order.
  std::vector<Parcel> take_before(std::uint64_t index);

  // How many items may be under way, where `running` of them run at a time.
  [[nodiscard]] std::size_t allowance(std::size_t running) const;
  [[nodiscard]] std::size_t open_files() const { return open_files_; }

 private:
  std::map<std::uint64_t, std::vector<Parcel>> items_;
  std::uint64_t bytes_ = 0;
  std::size_t open_files_ = 0;
  std::uint64_t seen_ = 0;
  std::uint64_t largest_ = 0;
};

}  // namespace bulkhead::client
