#pragma once

#include <cstdint>

#include "common/base/time.hpp"

namespace bulkhead::policy {

// A run of bad moments, which ends after a quiet time without one. An alert that follows an episode cannot flap.
class Episode {
 public:
  void note(Instant now, Duration quiet) {
    if (!lasts(now)) *this = Episode(now);
    last_ = now;
    end_ = now + quiet;
    ++moments_;
  }

  [[nodiscard]] bool lasts(Instant now) const { return now < end_; }

  // One or two moments are chance, however far apart.
  [[nodiscard]] bool has_lasted(Duration length, Instant now) const {
    return lasts(now) && moments_ >= 3 && last_ - first_ >= length;
  }

  [[nodiscard]] Instant first() const { return first_; }
  [[nodiscard]] Instant end() const { return end_; }
  [[nodiscard]] std::uint64_t moments() const { return moments_; }

  Episode() = default;

 private:
  explicit Episode(Instant first) : first_(first) {}

  Instant first_;
  Instant last_;
  Instant end_ = Instant::min();
  std::uint64_t moments_ = 0;
};

}  // namespace bulkhead::policy
