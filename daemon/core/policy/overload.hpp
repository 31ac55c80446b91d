#pragma once

#include "core/policy/episode.hpp"

namespace bulkhead::policy {

// Whether a pool gets more latency-sensitive requests than it serves. In order of arrival, each would then wait out the
// whole queue, and be answered when its caller has given up. So the newest go first, and the others are refused early.
//
// A long wait alone does not show that. A burst ends by itself, and a fixed number of callers who each wait for their
// reply are all served in turn, which the reverse order would end. It takes a queue that is old and still grows, or
// one that loses requests.
class Overload {
 public:
  static constexpr Duration kOld = 250ms;

  // A request finds `length` others waiting. The queue may have no room for it.
  void note_arrival(std::size_t length, Duration oldest_wait, Instant now) {
    if (length == 0) longest_ = 0;
    if (length >= longest_ && oldest_wait >= kOld) note_loss(now);
    longest_ = std::max(longest_, length + 1);
  }

  void note_loss(Instant now) { episode_.note(now, kQuiet); }
  [[nodiscard]] bool is_overloaded(Instant now) const { return episode_.has_lasted(0s, now); }

 private:
  static constexpr Duration kQuiet = 500ms;

  Episode episode_;
  std::size_t longest_ = 0;  // Since it was last empty.
};

}  // namespace bulkhead::policy
