#pragma once

// Held output on its way to this process's stdout and stderr, in order. A slow reader never keeps us from our jobs.

#include <deque>
#include <set>

#include "client/spool.hpp"

namespace bulkhead::client {

class Outbox {
 public:
  void add(int fd, Spool spool);
  [[nodiscard]] bool empty() const { return parcels_.empty(); }
  // The descriptor that must take more before anything else can be written.
  [[nodiscard]] int next_fd() const { return parcels_.front().fd; }

  // Writes what goes without waiting. After a failure, what is for the other descriptor can still be written.
  Result<> write_some();
  // Writes all. A signal that ends most programs ends the wait, and the error has its exit status.
  Result<> finish();

 private:
  struct Parcel {
    int fd = -1;
    Spool spool;
    std::uint64_t taken = 0;
    std::string piece = {};  // Taken from the spool, and yet to be written.
  };

  static Result<> write_piece(Parcel& parcel);

  std::deque<Parcel> parcels_;
  std::set<int> broken_;  // They get nothing more, since it would follow a gap.
};

}  // namespace bulkhead::client
