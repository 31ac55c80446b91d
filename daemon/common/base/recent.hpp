#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "common/base/time.hpp"

namespace bulkhead {

// The last 256 durations.
class Recent {
 public:
  void add(Duration value) {
    constexpr std::size_t kKept = 256;
    if (values_.size() < kKept) return values_.push_back(value);
    values_[oldest_++ % kKept] = value;
  }

  [[nodiscard]] std::optional<Duration> percentile(std::size_t rank) const {
    if (values_.empty()) return std::nullopt;
    std::vector<Duration> values = values_;
    const auto place = values.begin() + static_cast<std::ptrdiff_t>((values.size() * rank - 1) / 100);
    std::ranges::nth_element(values, place);
    return *place;
  }

 private:
  std::vector<Duration> values_;
  std::size_t oldest_ = 0;
};

}  // namespace bulkhead
