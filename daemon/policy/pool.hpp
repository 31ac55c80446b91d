#pragma once

#include <list>
#include <map>

#include "policy/breaker.hpp"
#include "policy/job.hpp"
#include "policy/pressure.hpp"
#include "policy/ready_queue.hpp"

namespace bulkhead::policy {

// One pool's jobs and counts. The scheduler changes it; everyone else only reads it.
struct Pool {
  PoolSpec spec;
  PoolControl control;
  bool retiring = false;
  Breaker breaker;

  ReadyQueue ready;
  std::set<Job*, OldestFirst> unstarted;  // The ready jobs that can starve,
  std::set<Job*, OldestTailFirst> tails;  // and the others: items of batches that have begun.
  std::set<Job*, OldestFirst> running;
  std::list<Job*> resuming;  // Jobs whose last reply is held for a slot, the oldest first.
  std::map<WaitId, Wait*> batches;

  unsigned active = 0;
  unsigned roots = 0;
  unsigned fallbacks = 0;
  unsigned queued = 0;   // Not started,
  unsigned bounded = 0;  // and of those, the ones that count against the bound.
  unsigned jobs = 0;

  Gauge gauge;
  Episode rejecting;
  Episode stalling;
  EnumMap<AlertKind, std::optional<Finding>> findings{};  // For the alerts whose cause is not in the counts.
  EnumMap<AlertKind, std::optional<Instant>> alerts{};
  bool escapes = false;  // The kernel would run its jobs on other CPUs.

  Circuit announced_circuit = Circuit::closed;
  bool announced_empty = false;
  bool touched = false;
  Instant alarm = kNever;

  [[nodiscard]] unsigned concurrency() const { return control.concurrency.value_or(spec.concurrency); }
  [[nodiscard]] unsigned queue() const { return control.queue.value_or(spec.queue); }
  [[nodiscard]] unsigned waiting() const { return static_cast<unsigned>(running.size()) - active; }
  [[nodiscard]] PoolState state() const { return retiring ? PoolState::retiring : control.state; }
  [[nodiscard]] bool empty() const { return jobs == 0 && batches.empty(); }

  [[nodiscard]] Duration oldest_wait(Instant now) const {
    return std::max(unstarted.empty() ? 0s : now - (*unstarted.begin())->since,
                    tails.empty() ? 0s : now - (*tails.begin())->since);
  }
};

using Pools = std::map<std::string, Pool, std::less<>>;

}  // namespace bulkhead::policy
