#include "server/telemetry/statistics.hpp"

#include "base/overloaded.hpp"

namespace bulkhead::server {

void Statistics::Recent::add(Duration value) {
  constexpr std::size_t kKept = 256;
  if (values_.size() < kKept) return values_.push_back(value);
  values_[oldest_++ % kKept] = value;
}

std::optional<Duration> Statistics::Recent::percentile(std::size_t rank) const {
  if (values_.empty()) return std::nullopt;
  std::vector<Duration> values = values_;
  const auto place = values.begin() + static_cast<std::ptrdiff_t>((values.size() * rank - 1) / 100);
  std::ranges::nth_element(values, place);
  return *place;
}

Statistics::Statistics(Engine& engine)
    : engine_(engine),
      timer_(engine.context().loop, [this] { sample(); }),
      refresh_timer_(engine.context().loop, [this] { end_refresh(); }) {
  timer_.set_after(policy::kSamplePeriod);  // For the jobs of an earlier daemon.
}

void Statistics::sample() {
  if (engine_.policy().started_jobs() > 0) timer_.set_after(policy::kSamplePeriod);
  engine_.context().keeper.check([] {});
  if (sampling_) return;
  sampling_ = true;
  engine_.context().keeper.measure(false, [this](keeper::Measured measured) {
    sampling_ = false;
    take(std::move(measured));
  });
}

void Statistics::refresh(os::Task done) {
  awaiting_refresh_.push_back(std::move(done));
  refresh_timer_.set_no_later_than(clock_now() + 1s);
  if (refreshing_) return;
  refreshing_ = true;
  engine_.context().keeper.measure(true, [this](keeper::Measured measured) {
    refreshing_ = false;
    take(std::move(measured));
    end_refresh();
  });
}

void Statistics::end_refresh() {
  refresh_timer_.cancel();
  for (const os::Task& done : std::exchange(awaiting_refresh_, {})) done();
}

void Statistics::take(keeper::Measured measured) {
  keeper_turn = measured.longest_turn;
  for (Sample& sample : measured.samples) {
    for (JobSample& job : sample.jobs) job.job = engine_.job_for(job.job);
    const auto pool = pool_of_compartment(sample.compartment);
    if (pool && engine_.policy().find_pool(*pool) != nullptr) pools_[std::string(*pool)].sample = sample;
  }
  engine_.tell().observe(measured.samples, measured.taken);
}

void Statistics::job_started(const Job& /*job*/) {
  if (!timer_.is_set()) timer_.set_after(policy::kSamplePeriod / 2);
}

void Statistics::job_finished(const Job& job) {
  const JobResult& result = *job.result();
  Figures& figures = pools_[job.record.pool];
  figures.counters.finished[result.ending.outcome] += 1;
  figures.counters.degraded[result.ending.outcome] += result.fallback ? 1 : 0;
  figures.counters.calls += job.record.kind == JobKind::call ? 1 : 0;
  if (result.attempts > 0) {
    figures.counters.wait.observe(result.waited);
    figures.waits.add(result.waited);
  }
  if (result.ran) {
    figures.counters.run.observe(*result.ran);
    figures.runs.add(*result.ran);
  }
}

void Statistics::happened(const policy::Effect& effect) {
  std::visit(
      Overloaded{
          [this](const policy::Rejected& rejected) { pools_[rejected.pool].counters.rejected[rejected.reason] += 1; },
          [this](const policy::BackOff& retry) { pools_[engine_.find(retry.job)->record.pool].counters.retries += 1; },
          [this](const policy::CircuitChanged& changed) {
            pools_[changed.pool].counters.circuit_openings += changed.circuit == Circuit::open ? 1 : 0;
          },
          [this](const policy::Emptied& emptied) {
            if (emptied.removed) pools_.erase(emptied.pool);
          },
          [](const auto&) {},
      },
      effect);
}

}  // namespace bulkhead::server
