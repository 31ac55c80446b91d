#include "core/policy/shedding.hpp"

namespace bulkhead::policy {
namespace {

// Critical pools are protected before they raise an alert, and when only some of their work is delayed.
constexpr double kCriticalStall = 0.3;

}  // namespace

void Shedding::observe(const std::string& critical_pool, const Rates& rates, Instant now) {
  const double threshold = cause_ ? kCriticalStall / 2 : kCriticalStall;
  for (const auto& [stall, resource] :
       {std::pair(rates.cpu, Resource::cpu), {rates.memory, Resource::memory}, {rates.io, Resource::io}}) {
    if (!stall || stall->some < threshold) continue;
    episode_.note(now, cause_ ? calm_ : 2 * kSamplePeriod);
    latest_ = {critical_pool, resource};
    return;
  }
}

bool Shedding::advance(Instant now) {
  if (cause_.has_value() == episode_.has_lasted(kSamplePeriod, now)) return false;
  if (cause_) {
    cause_.reset();
    released_ = now;
  } else {
    cause_ = latest_;
    calm_ = released_ && now - *released_ < 1min ? std::min(calm_ * 2, kLongestCalm) : kShortestCalm;
    episode_.note(now, calm_);
  }
  return true;
}

}  // namespace bulkhead::policy
