#pragma once

#include "core/policy/episode.hpp"
#include "core/policy/gauge.hpp"

namespace bulkhead::policy {

enum class Resource { cpu, memory, io };

struct CriticalStall {
  std::string pool;
  Resource resource = Resource::cpu;
};

// Holds the sheddable pools while a critical pool is stalled.
class Shedding {
 public:
  void observe(const std::string& critical_pool, const Rates& rates, Instant now);

  // Whether the hold began or ended.
  bool advance(Instant now);

  [[nodiscard]] const std::optional<CriticalStall>& cause() const { return cause_; }
  [[nodiscard]] Instant deadline() const { return cause_ ? episode_.end() : kNever; }

 private:
  static constexpr Duration kShortestCalm = 5s;
  static constexpr Duration kLongestCalm = 2min;

  Episode episode_;
  Duration calm_ = kShortestCalm;  // Doubles when the stall returns soon after a release.
  std::optional<Instant> released_;
  CriticalStall latest_;
  std::optional<CriticalStall> cause_;
};

}  // namespace bulkhead::policy
