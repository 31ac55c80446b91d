#pragma once

// Held output on its way to this process's stdout and stderr, in order. A slow reader never keeps us from our jobs.

#include <deque>

#include "client/spool.hpp"

namespace bulkhead::client {

class Outbox {
 public:
  void add(int fd, Spool spool);
  [[nodiscard]] bool empty() const { return parcels_.empty(); }
  // The descriptor that must take more before anything else can be written.
  [[nodiscard]] int next_fd() const { return parcels_.front().fd; }

  // Writes what goes without waiting.
  Result<> write_some();
  // Writes all. A signal that ends most programs ends the wait, and the error has its exit status.
  Result<> finish();

 private:
  struct Parcel {
    int fd = -1;
    Spool spool;
  };

  std::deque<Parcel> parcels_;
  std::uint64_t written_ = 0;  // Of the first.
};

}  // namespace bulkhead::client
