#include "core/alerts/pressure.hpp"

#include "common/base/text.hpp"

namespace bulkhead::alerts {
namespace {

using policy::Rates;

// The shares of time that count as evidence. A pool that merely keeps its CPUs or its disk busy stays below them: with
// two jobs for each CPU, a job waits half the time.
constexpr double kThrottled = 0.4;
constexpr double kShutOut = 0.4;
constexpr double kCrowded = 0.6;
constexpr double kMemoryStall = 0.3;
constexpr double kIoStall = 0.9;

std::string percent(double share) { return text("{:.0f}%", share * 100); }

Finding shut_out(double share, const Circumstances& circumstances) {
  const std::string cpus = circumstances.spec.limits.cpus.to_string();
  const std::string cause = text("its jobs get no CPU {} of the time", percent(share));
  if (!circumstances.busy_neighbours.empty()) {
    return {
        text("{}, while other pools compute on CPUs {}: {}", cause, cpus, join(circumstances.busy_neighbours, ", ")),
        text("give it CPUs of its own with cpus or cpu_count, or {}",
             circumstances.spec.limits.borrow ? "remove borrow" : "a higher cpu_weight")};
  }
  return {text("{}; processes outside the pools are using CPUs {}", cause, cpus),
          "find them with `ps -eo psr,pcpu,comm --sort=-pcpu` and move them, or set reserve_cpus"};
}

// A borrower's job may wait on a CPU that its owner has taken back, while the pool's own CPUs are all its jobs'.
double share_shut_out(const Rates& rates, const Limits& limits) {
  const double stalled = rates.cpu ? rates.cpu->full : 0;
  return limits.borrow ? std::min(stalled, 1 - rates.cpus_used / limits.cpus.size()) : stalled;
}

// A borrower is judged as if it had all that it may borrow, so that giving a CPU back changes nothing.
double share_crowded(const Rates& rates, const Limits& limits) {
  if (!limits.borrow) return rates.job_stall;
  const double had = std::max<double>(rates.cpus_used, limits.cpus.size());
  return 1 - (1 - rates.job_stall) * std::max(1.0, limits.reach().size() / had);
}

Finding short_of_memory(double share, const Limits& limits) {
  const std::string cause = text("its jobs wait for memory {} of the time", percent(share));
  if (!limits.limit_memory()) return {cause, "it has no memory limit, so see what uses the host's memory"};
  return {text("{}, under {}", cause, limits.describe_memory()), "raise that, or lower concurrency"};
}

Finding short_of_io(double share, const Limits& limits) {
  const std::string cause = text("its jobs wait for I/O {} of the time", percent(share));
  if (limits.io_max.empty()) return {cause, "see what keeps the disk busy, for instance with iotop"};
  return {text("{}, under {}", cause, limits.describe_io()), "raise that, or see with iotop what keeps the disk busy"};
}

Verdict judge_pressure(const Subject& subject) { return judge_episode(subject, subject.evidence.stalling); }
Description describe_pressure(const Subject& subject) { return {*subject.evidence.findings[AlertKind::pressure]}; }

}  // namespace

const Rule kPressure{judge_pressure, describe_pressure};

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
  if (reaches(share_shut_out(rates, limits), kShutOut)) return shut_out(cpu.full, circumstances);
  const unsigned cpus = limits.reach().size();
  if (circumstances.active_jobs > cpus && reaches(share_crowded(rates, limits), kCrowded)) {
    return Finding{text("too many jobs for its CPUs: {} on {}, and each waits {} of the time",
                        circumstances.active_jobs, count_of(cpus, "CPU"), percent(rates.job_stall)),
                   text("lower concurrency with `bulkhead resize {} --concurrency N`, or give it more CPUs",
                        circumstances.spec.name)};
  }
  if (rates.io && reaches(rates.io->full, kIoStall)) {
    return short_of_io(rates.io->full, limits);
  }
  return std::nullopt;
}

}  // namespace bulkhead::alerts
