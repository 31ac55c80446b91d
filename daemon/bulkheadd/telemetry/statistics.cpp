#include "bulkheadd/telemetry/statistics.hpp"

#include "common/base/overloaded.hpp"

namespace bulkhead::server {

Statistics::Statistics(event::Loop& loop, const lifecycle::Lifecycle& lifecycle, Inbox& inbox, KeeperLink& keeper,
                       const WorkerPools& workers)
    : lifecycle_(lifecycle),
      inbox_(inbox),
      keeper_(keeper),
      workers_(workers),
      timer_(loop, [this] { sample(); }),
      refresh_timer_(loop, [this] { end_refresh(); }) {
  timer_.set_after(policy::kSamplePeriod);  // For the jobs of an earlier daemon.
}

void Statistics::sample() {
  const auto has_started_jobs = [](const auto& entry) { return entry.second.jobs() > entry.second.queued(); };
  if (std::any_of(lifecycle_.pools().begin(), lifecycle_.pools().end(), has_started_jobs))
    timer_.set_after(policy::kSamplePeriod);
  keeper_.check([] {});
  if (sampling_) return;
  sampling_ = true;
  keeper_.measure(false, [this](keeper::Measured measured) {
    sampling_ = false;
    take(std::move(measured));
  });
}

void Statistics::refresh(os::Task done) {
  awaiting_refresh_.push_back(std::move(done));
  refresh_timer_.set_no_later_than(clock_now() + 1s);
  if (refreshing_) return;
  refreshing_ = true;
  keeper_.measure(true, [this](keeper::Measured measured) {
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
  keeper_turn_ = measured.longest_turn;
  for (Sample& sample : measured.samples) {
    for (JobSample& job : sample.jobs) job.job = workers_.job_for(job.job);
    const auto pool = pool_of_cgroup(sample.cgroup);
    if (pool && lifecycle_.pools().find(*pool) != nullptr) pools_[std::string(*pool)].sample = sample;
  }
  inbox_.tell(lifecycle::Sampled{std::move(measured.samples), measured.taken});
}

void Statistics::count(const FinishedJob& job) {
  const JobResult& result = job.result;
  if (lifecycle_.pools().find(job.record.pool) == nullptr) return;
  Figures& figures = pools_[job.record.pool];
  figures.counters.finished[result.ending.outcome] += 1;
  figures.counters.degraded[result.ending.outcome] += result.fallback ? 1 : 0;
  figures.counters.calls += job.record.kind == JobKind::call ? 1 : 0;
  if (result.attempts > 0 || result.ending.outcome == Outcome::expired) {
    figures.counters.wait.observe(result.waited);
    figures.waits.add(result.waited);
  }
  if (result.ran) {
    figures.counters.run.observe(*result.ran);
    figures.runs.add(*result.ran);
  }
}

// cgroup v2 does not tell on which CPU time was spent, so what counts is the gain: the time beyond the pool's own CPUs.
void Statistics::count_borrowing(const policy::Pool& pool, Instant taken) {
  const Limits& limits = pool.spec().limits;
  const double beyond_own = pool.gauge.rates(taken)->cpus_used - limits.cpus.size();
  Figures& figures = pools_[pool.name()];
  figures.borrowed_cpus = std::clamp<double>(beyond_own, 0, limits.borrow ? limits.borrow->size() : 0);
  // Rates that follow a pause cover one period, and not the time since the last.
  const Duration since_last = taken - figures.measured;
  const Duration covered = since_last <= 3 * policy::kSamplePeriod ? since_last : policy::kSamplePeriod;
  figures.counters.borrowed_cpu_seconds += figures.borrowed_cpus * in_seconds(covered);
  figures.measured = taken;
}

void Statistics::take(const lifecycle::Notice& notice) {
  std::visit(
      Overloaded{
          [this](const lifecycle::JobStarted&) {
            if (!timer_.is_set()) timer_.set_after(policy::kSamplePeriod / 2);
          },
          [this](const lifecycle::JobFinished& finished) { count(*finished.report); },
          [this](const lifecycle::PoolMeasured& measured) { count_borrowing(*measured.pool, measured.taken); },
          [this](const lifecycle::JobRetried& retried) { pools_[retried.job->record.pool].counters.retries += 1; },
          [this](const Rejected& rejected) { pools_[rejected.pool].counters.rejected[rejected.reason] += 1; },
          [this](const policy::CircuitChanged& changed) {
            pools_[changed.pool->name()].counters.circuit_openings += changed.circuit == Circuit::open ? 1 : 0;
          },
          [this](const policy::Emptied& emptied) {
            if (emptied.is_removed) pools_.erase(emptied.pool->name());
          },
          [](const auto&) {},
      },
      notice);
}

}  // namespace bulkhead::server
