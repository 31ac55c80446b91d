#include "core/policy/pools.hpp"

#include "core/policy/agenda.hpp"

namespace bulkhead::policy {
namespace {

void touch_with_batches(Pool& pool) {
  pool.chores.batches_with_room = pool.batches;
  pool.touch();
}

}  // namespace

void Pools::configure(const std::vector<PoolSpec>& specs) {
  for (auto& [name, pool] : pools_) pool.is_retiring = true;
  for (const PoolSpec& spec : specs) {
    retire(spec);
    at(spec.name).is_retiring = false;
  }
  for (auto& [name, pool] : pools_) {
    // Nobody could resume a pool that the configuration no longer has, and a fallback may have left it.
    const bool has_lost_fallback = pool.control.state == PoolState::degraded && !pool.spec().fallback;
    if (pool.is_retiring || has_lost_fallback) pool.control.state = PoolState::active;
  }
  touch_all();
}

void Pools::retire(const PoolSpec& spec) {
  Pool& pool = pools_.try_emplace(spec.name, agenda_, host_holdings_).first->second;
  pool.configure(spec);
  pool.is_retiring = true;
}

void Pools::control(const std::string& name, const PoolControl& control) {
  Pool& pool = at(name);
  pool.control = control;
  pool.has_announced_empty = false;
  touch_with_batches(pool);
}

void Pools::set_lost_cpus(const std::string& name, bool has_lost_cpus) {
  at(name).has_lost_cpus = has_lost_cpus;
  touch_with_batches(at(name));
}

void Pools::set_launching(bool is_possible) {
  can_launch_ = is_possible;
  touch_all();
}

void Pools::set_storing(bool is_possible) {
  can_store_ = is_possible;
  touch_all();
}

void Pools::touch_all() {
  for (auto& [name, pool] : pools_) touch_with_batches(pool);
}

std::vector<const Pool*> Pools::observe(const std::vector<Sample>& samples, Instant taken) {
  std::vector<const Pool*> measured;
  for (const Sample& sample : samples) {
    const auto name = pool_of_cgroup(sample.cgroup);
    const auto entry = name ? pools_.find(*name) : pools_.end();
    if (entry == pools_.end() || !entry->second.gauge.take(sample, taken)) continue;
    const Pool& pool = *measured.emplace_back(&entry->second);
    if (pool.spec().tier == Tier::critical) shedding_.observe(pool.name(), *pool.gauge.rates(taken), taken);
  }
  return measured;
}

void Pools::advance(Instant now) {
  if (host_holdings_.has_news_of_items) {
    host_holdings_.has_news_of_items = false;
    for (auto& [name, pool] : pools_) {
      if (!pool.spec().resources.empty() && !pool.ready().empty()) pool.touch();
    }
  }
  if (!shedding_.advance(now)) return;
  effects_.emplace_back(SheddingChanged{shedding_.cause()});
  touch_all();
}

void Pools::remove(Pool& pool) {
  agenda_.wake_at(pool, kNever);
  removed_.push_back(pools_.extract(pool.name()));
}

const Pool* Pools::find(std::string_view name) const {
  const auto found = pools_.find(name);
  return found == pools_.end() ? nullptr : &found->second;
}

bool Pools::is_held(const Pool& pool) const {
  const auto hold = hold_on(pool);
  return hold && !std::holds_alternative<AwaitsProbes>(*hold);
}

std::optional<Hold> Pools::hold_on(const Pool& pool) const {
  const Breaker& breaker = pool.breaker;
  if (pool.state() == PoolState::paused) return Paused();
  if (!can_launch_) return NoKeeper();
  if (pool.has_lost_cpus) return LostCpus();
  if (breaker.circuit() == Circuit::open) return OpenCircuit{breaker.deadline()};
  if (is_shed(pool)) return *shedding_.cause();
  if (breaker.circuit() == Circuit::half_open && breaker.probes_wanted() == 0) return AwaitsProbes();
  return std::nullopt;
}

}  // namespace bulkhead::policy
