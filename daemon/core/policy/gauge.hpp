// From the kernel's counters to rates.
#pragma once

#include <map>
#include <optional>

#include "common/model/alert.hpp"
#include "common/model/cgroup_spec.hpp"

namespace bulkhead::policy {

constexpr Duration kSamplePeriod = 1s;

// Shares of the time between two samples.
struct Rates {
  struct Stalled {
    double some = 0;
    double full = 0;
  };

  double cpus_used = 0;
  double throttled = 0;
  std::optional<Stalled> cpu;
  std::optional<Stalled> memory;
  std::optional<Stalled> io;
  double job_stall = 0;  // How much of the time a job that wanted a CPU had none, on average.
  std::map<JobId, Activity> activities;
};

class Gauge {
 public:
  // Whether there are new rates. A sample that comes too soon is skipped, and one after a pause only starts afresh.
  bool take(const Sample& sample, Instant taken);

  // nullptr if they are out of date.
  [[nodiscard]] const Rates* rates(Instant now) const;

 private:
  std::optional<Sample> last_;
  Instant taken_;
  std::optional<Rates> rates_;
};

}  // namespace bulkhead::policy
