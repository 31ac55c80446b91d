#include "core/policy/gauge.hpp"

#include <algorithm>

namespace bulkhead::policy {
namespace {

constexpr double kComputing = 0.1;

double share(Duration before, Duration after, Duration elapsed) {
  return std::max(0.0, in_seconds(after - before) / in_seconds(elapsed));
}

std::optional<Rates::Stalled> stalled(const std::optional<Stall>& before, const std::optional<Stall>& after,
                                      Duration elapsed) {
  if (!before || !after) return std::nullopt;
  return Rates::Stalled{std::min(1.0, share(before->some, after->some, elapsed)),
                        std::min(1.0, share(before->full, after->full, elapsed))};
}

// By slot, since jobs may be shorter than the time between two samples.
void compare_jobs(const Sample& before, const Sample& after, Duration elapsed, Instant taken, Rates& rates) {
  unsigned wanting = 0;
  for (const JobSample& job : after.jobs) {
    const auto known = std::ranges::find(before.jobs, job.slot, &JobSample::slot);
    const bool is_known = known != before.jobs.end();
    const Duration time = is_known ? elapsed : taken - job.slot_made;
    if (time > elapsed || time < kSamplePeriod / 10) continue;
    const double used = share(is_known ? known->cpu : 0s, job.cpu, time);
    if (!job.cpu_stall && used < kComputing) continue;  // Only stalls tell a blocked job from one that is starved.
    const Duration earlier_stall = is_known ? known->cpu_stall.value_or(0s) : 0s;
    const double stall = std::min(1.0, share(earlier_stall, job.cpu_stall.value_or(0s), time));
    if (used + stall < kComputing) {
      rates.activities[job.job] = Activity::blocked;
      continue;
    }
    rates.activities[job.job] = used < kComputing && stall > used ? Activity::stalled : Activity::computing;
    rates.job_stall += (stall - rates.job_stall) / ++wanting;
  }
}

Rates compare(const Sample& before, const Sample& after, Duration elapsed, Instant taken) {
  Rates rates{
      .cpus_used = share(before.cpu.value_or(0s), after.cpu.value_or(0s), elapsed),
      .throttled = std::min(1.0, share(before.throttled.value_or(0s), after.throttled.value_or(0s), elapsed)),
      .cpu = stalled(before.cpu_stall, after.cpu_stall, elapsed),
      .memory = stalled(before.memory_stall, after.memory_stall, elapsed),
      .io = stalled(before.io_stall, after.io_stall, elapsed),
  };
  compare_jobs(before, after, elapsed, taken, rates);
  return rates;
}

}  // namespace

bool Gauge::take(const Sample& sample, Instant taken) {
  const Duration elapsed = taken - taken_;
  if (last_ && elapsed < kSamplePeriod / 2) return false;
  rates_.reset();
  if (last_ && elapsed <= 3 * kSamplePeriod) rates_ = compare(*last_, sample, elapsed, taken);
  last_ = sample;
  taken_ = taken;
  return rates_.has_value();
}

const Rates* Gauge::rates(Instant now) const {
  return rates_ && now - taken_ <= 3 * kSamplePeriod ? &*rates_ : nullptr;
}

}  // namespace bulkhead::policy
