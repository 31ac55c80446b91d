#include "core/alerts/board.hpp"

#include "core/alerts/pressure.hpp"

namespace bulkhead::alerts {
namespace {

// For a cause that comes through `report`.
constexpr Rule kReported{
    [](const Subject& subject) { return Verdict{subject.evidence.findings[subject.kind].has_value()}; },
    [](const Subject& subject) { return Description{*subject.evidence.findings[subject.kind]}; },
};

constexpr auto kRules = std::to_array<std::pair<AlertKind, const Rule*>>({
    {AlertKind::starvation, &kStarvation},
    {AlertKind::contention, &kContention},
    {AlertKind::pressure, &kPressure},
    {AlertKind::saturation, &kSaturation},
    {AlertKind::circuit_open, &kOpenCircuit},
    {AlertKind::isolation, &kReported},
    {AlertKind::worker, &kReported},
});

Alert make_alert(const Rule& rule, const Subject& subject, Instant since) {
  Description description = rule.describe(subject);
  Alert alert{subject.kind, subject.pool.name(), since, std::move(description.finding)};
  for (const policy::Job* holder : subject.pool.holders(description.victim)) alert.holders.push_back(holder->id());
  return alert;
}

std::vector<std::string> busy_neighbours(const policy::Pools& pools, const policy::Pool& pool, Instant now) {
  constexpr double kBusyCpus = 0.1;
  std::vector<std::string> names;
  for (const auto& [name, other] : pools) {
    const policy::Rates* rates = other.gauge.rates(now);
    if (&other == &pool || rates == nullptr || rates->cpus_used < kBusyCpus) continue;
    if (other.spec().limits.borrow && !pool.spec().limits.borrow) continue;  // It gives way to this one.
    if (!(other.spec().limits.cpus & pool.spec().limits.cpus).empty()) names.push_back(name);
  }
  return names;
}

}  // namespace

void Board::note_rejection(const Rejected& rejected, Instant now) {
  if (rejected.reason == Rejection::queue_full) note_overflow(rejected.pool, 0, now);
}

void Board::note_end(const FinishedJob& job, Instant now) {
  if (job.result.ending.outcome == Outcome::expired) note_overflow(job.record.pool, 1, now);
}

void Board::note_overflow(const std::string& name, unsigned expiries, Instant now) {
  const policy::Pool* pool = pools_.find(name);
  if (pool == nullptr) return;
  Evidence& evidence = states_[name].evidence;
  evidence.expiries = expiries + (evidence.overflowing.lasts(now) ? evidence.expiries : 0);
  evidence.overflowing.note(now, std::max<Duration>(pool->spec().alert_after / 2, 2s));
}

void Board::note_rates(const policy::Pool& pool, Instant taken) {
  if (pool.running().empty()) return;
  State& state = states_[pool.name()];
  const bool is_raised = state.raised[AlertKind::pressure].has_value();
  auto finding =
      diagnose(*pool.gauge.rates(taken), {pool.spec(), pool.active(), busy_neighbours(pools_, pool, taken), is_raised});
  if (!finding) return;
  state.evidence.findings[AlertKind::pressure] = std::move(finding);
  state.evidence.stalling.note(taken, (is_raised ? 5 : 2) * policy::kSamplePeriod);
}

void Board::report(const std::string& pool, AlertKind kind, std::optional<Finding> finding, Instant now) {
  const policy::Pool* subject = pools_.find(pool);
  if (subject == nullptr && !pool.empty()) return;
  State& state = states_[pool];
  state.evidence.findings[kind] = finding;
  if (subject != nullptr) {
    review(*subject, now);
  } else if (!finding) {
    clear(pool, state, kind);
  } else if (!state.raised[kind]) {
    state.raised[kind] = now;
    changes_.emplace_back(Alert{kind, pool, now, *finding});
  }
}

Instant Board::review(const policy::Pool& pool, Instant now) {
  State& state = states_[pool.name()];
  Instant next = kNever;
  for (const auto& [kind, rule] : kRules) {
    const Subject subject{pools_, pool, state.evidence, kind, state.raised[kind].has_value(), now};
    const Verdict verdict = rule->judge(subject);
    next = std::min(next, verdict.review_at);
    if (!verdict.is_active) {
      clear(pool.name(), state, kind);
    } else if (!subject.is_raised) {
      state.raised[kind] = now;
      changes_.emplace_back(make_alert(*rule, subject, now));
    }
  }
  return next;
}

Instant Board::review_all(Instant now) {
  Instant next = kNever;
  for (const auto& [name, pool] : pools_) next = std::min(next, review(pool, now));
  return next;
}

void Board::clear(const std::string& pool, State& state, AlertKind kind) {
  if (state.raised[kind]) changes_.emplace_back(Cleared{kind, pool, *state.raised[kind]});
  state.raised[kind].reset();
}

void Board::forget(const std::string& pool) {
  for (const AlertKind kind : kValues<AlertKind>) clear(pool, states_[pool], kind);
  states_.erase(pool);
}

std::vector<Alert> Board::active(Instant now) const {
  std::vector<Alert> alerts;
  for (const auto& [name, pool] : pools_) {
    for (const auto& [kind, rule] : kRules) {
      const auto since = raised_at(name, kind);
      if (!since) continue;
      // Between an event and the next review, an alert may have lost its cause.
      const Subject subject{pools_, pool, states_.at(name).evidence, kind, true, now};
      if (rule->judge(subject).is_active) alerts.push_back(make_alert(*rule, subject, *since));
    }
  }
  for (const AlertKind kind : kValues<AlertKind>) {
    if (const auto since = raised_at("", kind))
      alerts.push_back({kind, "", *since, *states_.at("").evidence.findings[kind]});
  }
  return alerts;
}

std::optional<Instant> Board::raised_at(const std::string& pool, AlertKind kind) const {
  const auto state = states_.find(pool);
  return state == states_.end() ? std::nullopt : state->second.raised[kind];
}

}  // namespace bulkhead::alerts
