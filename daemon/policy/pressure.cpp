#include "policy/pressure.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"

namespace bulkhead::policy {
namespace {

// The shares of time that count as evidence. A pool that merely keeps its CPUs or its disk busy stays below them: with
// two jobs for each CPU, a job waits half the time.
constexpr double kThrottled = 0.4;
constexpr double kShutOut = 0.4;
constexpr double kCrowded = 0.6;
constexpr double kMemoryStall = 0.3;
constexpr double kIoStall = 0.9;

// Critical pools are protected sooner, and when only some of their work is delayed.
constexpr double kCriticalStall = 0.3;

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

std::string percent(double share) { return text("{:.0f}%", share * 100); }

Finding shut_out(double share, const Circumstances& circumstances) {
  const std::string cpus = circumstances.spec.limits.cpus.to_string();
  const std::string cause = text("its jobs get no CPU {} of the time", percent(share));
  if (!circumstances.busy_neighbours.empty()) {
    return {
        text("{}, while other pools compute on CPUs {}: {}", cause, cpus, join(circumstances.busy_neighbours, ", ")),
        "give it CPUs of its own with cpus or cpu_count, or a higher cpu_weight"};
  }
  return {text("{}; processes outside the pools are using CPUs {}", cause, cpus),
          "find them with `ps -eo psr,pcpu,comm --sort=-pcpu` and move them, or set reserve_cpus"};
}

Finding short_of_memory(double share, const Limits& limits) {
  const std::string cause = text("its jobs wait for memory {} of the time", percent(share));
  if (!limits.limit_memory()) return {cause, "it has no memory limit, so see what uses the host's memory"};
  return {text("{}, under {}", cause, limits.describe_memory()), "raise that, or lower concurrency"};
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

std::optional<Finding> diagnose(const Rates& rates, const Circumstances& circumstances) {
  const auto reaches = [&](double share, double threshold) {
    return share >= threshold / (circumstances.alerting ? 2 : 1);
  };
  const Limits& limits = circumstances.spec.limits;
  const Rates::Stalled cpu = rates.cpu.value_or(Rates::Stalled());

  if (rates.memory && reaches(rates.memory->full, kMemoryStall)) return short_of_memory(rates.memory->full, limits);
  // A pool that uses up its quota is shut out by that, whatever else runs.
  const bool spends_quota = limits.cpu_quota && rates.throttled > 0 && rates.cpus_used * 100 >= *limits.cpu_quota * 0.8;
  if (const double held = std::max(rates.throttled, cpu.full); spends_quota && reaches(held, kThrottled)) {
    return Finding{text("its own cpu_quota of {}% throttles its jobs {} of the time", *limits.cpu_quota, percent(held)),
                   "raise cpu_quota, or lower concurrency"};
  }
  if (reaches(cpu.full, kShutOut)) return shut_out(cpu.full, circumstances);
  if (circumstances.active_jobs > limits.cpus.size() && reaches(rates.job_stall, kCrowded)) {
    return Finding{text("too many jobs for its CPUs: {} on {}, and each waits {} of the time",
                        circumstances.active_jobs, count_of(limits.cpus.size(), "CPU"), percent(rates.job_stall)),
                   text("lower concurrency with `bulkhead resize {} --concurrency N`, or give it more CPUs",
                        circumstances.spec.name)};
  }
  if (rates.io && reaches(rates.io->full, kIoStall)) {
    return Finding{text("its jobs wait for I/O {} of the time", percent(rates.io->full)),
                   "see what keeps the disk busy, for instance with iotop"};
  }
  return std::nullopt;
}

void Shedding::observe(const std::string& critical_pool, const Rates& rates, Instant now) {
  const double threshold = reason_ ? kCriticalStall / 2 : kCriticalStall;
  for (const auto& [stall, resource] : {std::pair(rates.cpu, "CPU"), {rates.memory, "memory"}, {rates.io, "I/O"}}) {
    if (!stall || stall->some < threshold) continue;
    episode_.note(now, reason_ ? calm_ : 2 * kSamplePeriod);
    latest_ = text("the critical pool '{}' is stalled on {}", critical_pool, resource);
    return;
  }
}

bool Shedding::advance(Instant now) {
  if (reason_.has_value() == episode_.has_lasted(kSamplePeriod, now)) return false;
  if (reason_) {
    reason_.reset();
    released_ = now;
  } else {
    reason_ = latest_;
    calm_ = released_ && now - *released_ < 1min ? std::min(calm_ * 2, kLongestCalm) : kShortestCalm;
    episode_.note(now, calm_);
  }
  return true;
}

}  // namespace bulkhead::policy
