// Pools, and handing out their slots.
#include "policy/scheduler.hpp"

#include "base/invariant.hpp"

namespace bulkhead::policy {

void Scheduler::configure(const std::vector<PoolSpec>& specs) {
  for (auto& [name, pool] : pools_) pool.retiring = true;
  for (const PoolSpec& spec : specs) {
    retire(spec);
    pools_.at(spec.name).retiring = false;
  }
  for (auto& [name, pool] : pools_) {
    // Nobody could resume a pool that the configuration no longer has, and a fallback may have left it.
    if (pool.retiring || (pool.control.state == PoolState::degraded && !pool.spec.fallback)) {
      pool.control.state = PoolState::active;
    }
  }
  touch_all();
}

void Scheduler::retire(const PoolSpec& spec) {
  Pool& pool = pools_[spec.name];
  const bool expiries_change = pool.spec.queue_timeout != spec.queue_timeout;
  pool.spec = spec;
  if (expiries_change) {
    for (Job* job : pool.unstarted) set_expiry(*job);
    for (Job* job : pool.tails) set_expiry(*job);
    for (Job* job : parked_) set_expiry(*job);
  }
  pool.retiring = true;
  pool.breaker.configure(spec.breaker);
  touch(pool);
}

void Scheduler::control(const std::string& pool, const PoolControl& control) {
  Pool& controlled = pools_.at(pool);
  controlled.control = control;
  controlled.announced_empty = false;
  for (const auto& [id, join] : controlled.batches) hungry_batches_.insert(id);
  touch(controlled);
}

void Scheduler::set_launching(bool possible) {
  launching_ = possible;
  touch_all();
}

void Scheduler::set_storing(bool possible) {
  storing_ = possible;
  while (possible && !parked_.empty()) move(**parked_.begin(), Phase::ready, (*parked_.begin())->since);
}

void Scheduler::touch(Pool& pool) {
  if (!std::exchange(pool.touched, true)) touched_.push_back(&pool);
}

void Scheduler::touch_all() {
  for (auto& [name, pool] : pools_) {
    for (const auto& [id, join] : pool.batches) hungry_batches_.insert(id);
    touch(pool);
  }
}

Instant Scheduler::deadline() const {
  return std::min({job_alarms_.empty() ? kNever : job_alarms_.begin()->first,
                   pool_alarms_.empty() ? kNever : pool_alarms_.begin()->first, shedding_.deadline()});
}

Effects Scheduler::settle(Instant now) {
  ring_alarms(now);
  while (!doomed_.empty() || !hungry_batches_.empty()) {
    if (!doomed_.empty()) {
      const auto [id, ending] = std::move(doomed_.front());
      doomed_.pop_front();
      if (jobs_.contains(id)) cancel(id, ending, now);
    } else if (const auto join = joins_.find(hungry_batches_.extract(hungry_batches_.begin()).value());
               join != joins_.end()) {
      refill(join->second, now);
    }
  }
  for (; !touched_.empty(); touched_.pop_front()) {
    dispatch(*touched_.front(), now);
    wrap_up(*touched_.front(), now);
  }
  return std::exchange(effects_, {});
}

void Scheduler::ring_alarms(Instant now) {
  if (shedding_.advance(now)) {
    effects_.emplace_back(SheddingChanged{shedding_.reason()});
    touch_all();
  }
  while (!pool_alarms_.empty() && pool_alarms_.begin()->first <= now) {
    Pool& pool = pools_.find(pool_alarms_.extract(pool_alarms_.begin()).value().second)->second;
    pool.alarm = kNever;
    pool.breaker.advance(now);
    touch(pool);
  }
  while (!job_alarms_.empty() && job_alarms_.begin()->first <= now)
    on_alarm(jobs_.at(job_alarms_.begin()->second), now);
}

bool Scheduler::is_held(const Pool& pool) const {
  return !launching_ || pool.escapes || pool.state() == PoolState::paused || is_shed(pool) ||
         pool.breaker.circuit() == Circuit::open;
}

Job* Scheduler::next_to_start(const Pool& pool) const {
  if (is_held(pool)) return nullptr;
  if (pool.breaker.circuit() == Circuit::half_open && pool.breaker.probes_wanted() == 0) {
    // A probe that waits for other jobs could not end unless they start.
    return pool.waiting() > 0 ? pool.ready.next(false) : nullptr;
  }
  return pool.ready.next(pool.roots < pool.concurrency());
}

void Scheduler::dispatch(Pool& pool, Instant now) {
  while (pool.active < pool.concurrency()) {
    if (!pool.resuming.empty()) {
      resume(*pool.resuming.front());
    } else if (Job* job = next_to_start(pool); job == nullptr) {
      return;
    } else if (job->kind == JobKind::submit && !storing_) {
      move(*job, Phase::parked, job->since);
    } else {
      start(*job, now);
    }
  }
}

void Scheduler::start(Job& job, Instant now) {
  Pool& pool = *job.pool;
  pool.ready.pass_turn(job.user);
  leave(job);
  job.root = !job.needed();
  job.probe = pool.breaker.probes_wanted() > 0;
  if (job.probe) {
    const Duration longest_run = pool.spec.timeout ? *pool.spec.timeout + pool.spec.kill_grace : 0s;
    pool.breaker.probe_started(now + longest_run + pool.spec.breaker->open_for);
  }
  if (job.attempts++ == 0) job.waited = now - job.arrived;
  enter(job, Phase::running, now);
  effects_.emplace_back(Start{job.id, job.progress()});
}

void Scheduler::wrap_up(Pool& pool, Instant now) {
  const std::string& name = pool.spec.name;
  if (const Circuit circuit = pool.breaker.circuit(); std::exchange(pool.announced_circuit, circuit) != circuit) {
    effects_.emplace_back(CircuitChanged{name, circuit});
  }
  const bool gone = pool.retiring && pool.empty();
  if (gone || (pool.state() == PoolState::draining && pool.empty() && !std::exchange(pool.announced_empty, true))) {
    effects_.emplace_back(Emptied{name, gone});
  }

  const Instant alarm = gone ? kNever : std::min(review_alerts(pool, now), pool.breaker.deadline());
  // An alarm that rings early does no harm, and the oldest wait changes with every start.
  if (alarm < pool.alarm || alarm == kNever) {
    pool_alarms_.erase({std::exchange(pool.alarm, alarm), name});
    if (alarm != kNever) pool_alarms_.emplace(alarm, pools_.find(name)->first);
  }
  pool.touched = false;
  if (!gone) return;
  for (const AlertKind kind : kValues<AlertKind>) set_alert(pool, kind, false, now);
  pools_.erase(pools_.find(name));
}

}  // namespace bulkhead::policy
