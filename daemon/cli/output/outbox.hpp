#pragma once

// Held output on its way to this process's stdout and stderr, in order. A slow reader never keeps us from our jobs.

#include <cstdint>
#include <deque>
#include <map>
#include <set>

#include "cli/output/sink.hpp"
#include "cli/output/spool.hpp"

namespace bulkhead::client {

Failure cut_short_by(int signal);

class Outbox {
 public:
  void add(int fd, Spool spool);
  void add(int fd, std::string_view bytes);
  [[nodiscard]] bool empty() const { return parcels_.empty(); }
  [[nodiscard]] bool has_failed(int fd) const { return broken_.contains(fd); }
  // The descriptor that must take more before anything else can be written.
  [[nodiscard]] int next_fd() const { return parcels_.front().fd; }

  // Writes some of what goes without waiting. After a failure, what is for the other descriptor can still be written.
  Result<> write_some();
  // Writes all. A signal that ends most programs ends the wait, and the error has its exit status.
  Result<> finish();

 private:
  struct Parcel {
    int fd = -1;
    Spool spool;
    std::uint64_t taken = 0;
    std::string_view piece = {};  // Taken from the spool, and yet to be written. It lies in `buffer_`.
    bool is_spliced = false;
  };

  const Sink& sink_for(int fd) { return sinks_.try_emplace(fd, fd).first->second; }
  Result<> write_piece(Parcel& parcel);

  std::deque<Parcel> parcels_;
  std::string buffer_;  // For the first parcel.
  std::map<int, Sink> sinks_;
  std::set<int> broken_;  // They get nothing more, since it would follow a gap.
};

}  // namespace bulkhead::client
