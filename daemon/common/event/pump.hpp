#pragma once

#include <string>

#include "common/event/loop.hpp"

namespace bulkhead::event {

// Moves many bytes between descriptors on a thread of its own, where transfers take turns. From a socket to a pipe or
// back, and from a file, the kernel passes the pages on without a copy.
class Pump {
 public:
  // A peer that must keep pace may hold a transfer up for this long, and wins time back by moving bytes.
  static constexpr Duration kLongestStall = 10s;
  static constexpr std::uint64_t kSlowestPace = std::uint64_t{4} << 20U;  // In bytes a second.

  // Its descriptors must not block.
  struct Transfer {
    os::SharedFd from = {};  // Without it, the bytes are zeros.
    os::SharedFd to = {};    // Without it, they are dropped or kept.
    std::uint64_t left = 0;
    std::string head = {};  // It is written first.
    bool keeps = false;
    int paced = -1;  // The descriptor whose peer must keep pace.
    std::string kept = {};
    bool is_from_file = false;  // Then neither end need be a pipe.

    // Reading part of a packet from a pipe drops the rest. With this, reads go past `left`, and `excess` has that part.
    bool is_from_packets = false;
    std::string excess = {};
  };

  enum class End { whole, broken, too_slow, stopped };

  // Runs on the loop, and is told what is left of the transfer.
  using Done = std::function<void(End, Transfer)>;

  class Run;

  explicit Pump(Loop& loop) : loop_(loop) {}
  Pump(const Pump&) = delete;
  Pump& operator=(const Pump&) = delete;
  ~Pump();

  std::weak_ptr<Run> start(Transfer transfer, Done done);
  void stop(const std::weak_ptr<Run>& run);

 private:
  void work();
  bool take_new(std::vector<std::shared_ptr<Run>>& runs);

  Loop& loop_;
  std::mutex mutex_;
  os::Fd doorbell_;  // Only while it is working.
  std::vector<std::shared_ptr<Run>> new_;
  bool is_working_ = false;
  bool is_closing_ = false;
  os::Background thread_{"pump"};
};

}  // namespace bulkhead::event
