// When each alert is raised and cleared, and what it says.
#include "base/text.hpp"
#include "base/units.hpp"
#include "policy/scheduler.hpp"

namespace bulkhead::policy {
namespace {

constexpr std::size_t kMostHolders = 1000;
constexpr double kBusyCpus = 0.1;

template <class Jobs>
const Job* oldest(const Jobs& jobs) {
  return jobs.empty() ? nullptr : *jobs.begin();
}

// The item that has waited longest, unless only its own batch's items are in its way.
const Job* crowded_out(const Pool& pool) {
  const Job* item = oldest(pool.tails);
  return item != nullptr && item->owner->batch->running < pool.concurrency() ? item : nullptr;
}

// Between an event and the next `settle`, an alert may have lost it.
bool has_a_subject(const Pool& pool, AlertKind kind) {
  switch (kind) {
    case AlertKind::starvation: return !pool.unstarted.empty() || !pool.tails.empty();
    case AlertKind::contention: return !pool.tails.empty();
    case AlertKind::saturation:
    case AlertKind::circuit_open: return true;
    default: return pool.findings[kind].has_value();
  }
}

std::string free_a_slot(const Pool& pool) {
  return text(
      "cancel a holder that is stuck with `bulkhead cancel ID`{}, or add slots with `bulkhead resize {} "
      "--concurrency N`",
      pool.spec.timeout ? "" : ", give the pool a timeout", pool.spec.name);
}

std::string slots_taken(const Pool& pool) {
  if (pool.active < pool.concurrency()) return "its jobs are all waiting for other jobs";
  return pool.concurrency() == 1 ? "its only slot is taken" : text("all {} slots are taken", pool.concurrency());
}

Finding starvation(const Pool& pool, const std::optional<Finding>& hold, Instant now) {
  const Job* job = pool.unstarted.empty() ? oldest(pool.tails) : oldest(pool.unstarted);
  return {text("job {} has waited {} to start, with {} queued: {}", job->id, format_duration(now - job->since),
               pool.queued, hold ? hold->cause : slots_taken(pool)),
          hold ? hold->next_step : free_a_slot(pool)};
}

Finding contention(const Job& item, Instant now) {
  const Wait& join = *item.owner;
  const Batch& batch = *join.batch;
  return {text("batch {} has {} of {}{} items done, and the next has waited {} behind other work", batch.terms.id,
               batch.done, join.sealed ? "" : "at least ", batch.done + join.pending.size(),
               format_duration(now - item.tail_since)),
          "give the holders or the batch a pool of their own, or limit the holders' share with -j"};
}

Finding saturation(const Pool& pool, Instant now) {
  return {
      text("it has rejected {} in {} because its queue of {} is full", count_of(pool.rejecting.moments(), "job"),
           format_duration(now - pool.rejecting.first()), pool.queue()),
      text("slow the callers down, or make room with `bulkhead resize {} --concurrency N --queue N`", pool.spec.name)};
}

Finding open_circuit(const Pool& pool, Instant now) {
  const Breaker& breaker = pool.breaker;
  const std::string state = breaker.circuit() == Circuit::open
                                ? text("it is probed in {}", format_duration(breaker.deadline() - now))
                                : "it is being probed";
  return {text("its circuit opened after {} of {} failed; {}", breaker.opened_by().failures,
               count_of(breaker.opened_by().results, "job"), state),
          text("mend what the jobs depend on (`bulkhead list --all -p {}` shows them); it closes by itself",
               pool.spec.name)};
}

}  // namespace

std::vector<JobId> holders_of(const Pool& pool, const Wait* except) {
  const bool roots_block = pool.active < pool.concurrency();
  std::vector<JobId> holders;
  for (const Job* job : pool.running) {
    if (holders.size() == kMostHolders) break;
    if ((!job->lent || roots_block) && (except == nullptr || job->owner != except)) holders.push_back(job->id);
  }
  return holders;
}

Activity activity_of(const Job& job, Instant now) {
  if (job.lent) return Activity::lending;
  const Rates* rates = job.pool->gauge.rates(now);
  if (rates == nullptr || !rates->activities.contains(job.id)) return Activity::unknown;
  return rates->activities.at(job.id);
}

void Scheduler::observe(const std::vector<Sample>& samples, Instant taken) {
  std::vector<Pool*> measured;
  for (const Sample& sample : samples) {
    const auto name = pool_of_compartment(sample.compartment);
    const auto entry = name ? pools_.find(*name) : pools_.end();
    if (entry != pools_.end() && entry->second.gauge.take(sample, taken)) measured.push_back(&entry->second);
  }
  for (Pool* pool : measured) {
    const Rates& rates = *pool->gauge.rates(taken);
    if (pool->spec.tier == Tier::critical) shedding_.observe(pool->spec.name, rates, taken);
    if (pool->running.empty()) continue;
    const bool alerting = pool->alerts[AlertKind::pressure].has_value();
    if (auto finding = diagnose(rates, {pool->spec, pool->active, busy_neighbours(*pool, taken), alerting})) {
      pool->findings[AlertKind::pressure] = std::move(finding);
      pool->stalling.note(taken, (alerting ? 5 : 2) * kSamplePeriod);
      touch(*pool);
    }
  }
}

std::vector<std::string> Scheduler::busy_neighbours(const Pool& pool, Instant now) const {
  std::vector<std::string> names;
  for (const auto& [name, other] : pools_) {
    const Rates* rates = other.gauge.rates(now);
    if (&other == &pool || rates == nullptr || rates->cpus_used < kBusyCpus) continue;
    if (!(other.spec.limits.cpus & pool.spec.limits.cpus).empty()) names.push_back(name);
  }
  return names;
}

void Scheduler::report(const std::string& pool, AlertKind kind, std::optional<Finding> finding) {
  const auto entry = pools_.find(pool);
  if (entry == pools_.end()) return;
  entry->second.findings[kind] = std::move(finding);
  touch(entry->second);
}

void Scheduler::set_escapes(const std::string& pool, bool escapes) {
  pools_.at(pool).escapes = escapes;
  touch(pools_.at(pool));
}

// Returns when the alerts may next change with no event.
Instant Scheduler::review_alerts(Pool& pool, Instant now) {
  const Duration patience = pool.spec.alert_after;
  Instant next = kNever;

  // Raised at `alert_after` and cleared below half of it, so that a wait that hovers there does not flap.
  const auto review_wait = [&](AlertKind kind, const Job* job) {
    if (job == nullptr) return set_alert(pool, kind, false, now);
    const Instant since = kind == AlertKind::contention ? job->tail_since : job->since;
    set_alert(pool, kind, now - since >= (pool.alerts[kind] ? patience / 2 : patience), now);
    if (!pool.alerts[kind]) next = std::min(next, since + patience);
  };
  const bool held = is_held(pool);
  review_wait(AlertKind::starvation, pool.unstarted.empty() && held ? oldest(pool.tails) : oldest(pool.unstarted));
  review_wait(AlertKind::contention, held ? nullptr : crowded_out(pool));

  for (const auto& [kind, episode] :
       {std::pair(AlertKind::saturation, &pool.rejecting), {AlertKind::pressure, &pool.stalling}}) {
    set_alert(pool, kind, episode->has_lasted(patience, now), now);
    if (pool.alerts[kind]) next = std::min(next, episode->end());
  }
  set_alert(pool, AlertKind::circuit_open, pool.breaker.circuit() != Circuit::closed, now);
  for (const AlertKind kind : {AlertKind::isolation, AlertKind::worker}) {
    set_alert(pool, kind, pool.findings[kind].has_value(), now);
  }
  return next;
}

void Scheduler::set_alert(Pool& pool, AlertKind kind, bool active, Instant now) {
  std::optional<Instant>& since = pool.alerts[kind];
  if (active == since.has_value()) return;
  if (active) {
    since = now;
    effects_.emplace_back(AlertRaised{describe_alert(pool, kind, now)});
  } else {
    effects_.emplace_back(AlertCleared{kind, pool.spec.name, *std::exchange(since, std::nullopt)});
  }
}

Alert Scheduler::describe_alert(const Pool& pool, AlertKind kind, Instant now) const {
  Finding finding = [&] {
    switch (kind) {
      case AlertKind::starvation: return starvation(pool, hold_on(pool, now), now);
      case AlertKind::contention: return contention(*oldest(pool.tails), now);
      case AlertKind::saturation: return saturation(pool, now);
      case AlertKind::circuit_open: return open_circuit(pool, now);
      default: return *pool.findings[kind];
    }
  }();
  const Wait* victim = kind == AlertKind::contention ? oldest(pool.tails)->owner : nullptr;
  return {kind,
          pool.spec.name,
          *pool.alerts[kind],
          std::move(finding.cause),
          holders_of(pool, victim),
          std::move(finding.next_step)};
}

std::vector<Alert> Scheduler::alerts(Instant now) const {
  std::vector<Alert> active;
  for (const auto& [name, pool] : pools_) {
    for (const AlertKind kind : kValues<AlertKind>) {
      if (pool.alerts[kind] && has_a_subject(pool, kind)) active.push_back(describe_alert(pool, kind, now));
    }
  }
  return active;
}

}  // namespace bulkhead::policy
