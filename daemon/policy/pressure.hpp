// From the kernel's counters to what a pool's jobs lack, and why.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "model/alert.hpp"
#include "model/cgroup_spec.hpp"
#include "policy/episode.hpp"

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

struct Finding {
  std::string cause;
  std::string next_step;
};

// What a diagnosis knows besides the rates.
struct Circumstances {
  const PoolSpec& spec;
  unsigned active_jobs;
  std::vector<std::string> busy_neighbours;  // Other pools that are computing on the same CPUs.
  bool alerting;                             // Then half the usual evidence is enough to go on.
};

std::optional<Finding> diagnose(const Rates& rates, const Circumstances& circumstances);

// Holds the sheddable pools while a critical pool is stalled.
class Shedding {
 public:
  void observe(const std::string& critical_pool, const Rates& rates, Instant now);

  // Whether the hold began or ended.
  bool advance(Instant now);

  [[nodiscard]] const std::optional<std::string>& reason() const { return reason_; }
  [[nodiscard]] Instant deadline() const { return reason_ ? episode_.end() : kNever; }

 private:
  static constexpr Duration kShortestCalm = 5s;
  static constexpr Duration kLongestCalm = 2min;

  Episode episode_;
  Duration calm_ = kShortestCalm;  // Doubles when the stall returns soon after a release.
  std::optional<Instant> released_;
  std::string latest_;
  std::optional<std::string> reason_;
};

}  // namespace bulkhead::policy
