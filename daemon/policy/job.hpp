// The scheduler's own picture of jobs and of waits for them.
#pragma once

#include <deque>
#include <memory>
#include <set>
#include <tuple>

#include "policy/effects.hpp"

namespace bulkhead::policy {

struct Pool;
struct Wait;
struct Job;

enum class Phase : unsigned char {
  backlog,   // An item that its batch's share does not yet admit.
  blocked,   // It comes after jobs that are unfinished.
  ready,     // It wants a slot.
  parked,    // It is detached, and its start cannot be stored now.
  backoff,   // It is between attempts.
  running,   // It has a slot, or has lent it.
  fallback,  // It has one of the fallback's slots.
};

// Most jobs have none of these, and a queue may hold very many jobs.
struct Ties {
  std::vector<Job*> after;  // The unfinished ones.
  std::vector<Job*> dependents;
  std::vector<Wait*> awaited_by;  // Besides its owner.
  std::vector<Wait*> joins;       // Those that it has open, the held one included.
  Wait* held = nullptr;           // The last of them, whose release waits for a slot.
};

struct Job {
  JobId id = 0;
  Pool* pool = nullptr;
  Wait* owner = nullptr;  // That of the run, batch or call that made it. It does not outlive its owner's caller.
  Uid user = 0;
  int priority = 0;
  unsigned retries = 0;
  unsigned attempts = 0;
  unsigned needers = 0;  // Started jobs that wait for it, and needed jobs that come after it.
  unsigned depth = 0;    // How many jobs wait above it.
  JobKind kind = JobKind::run;
  Phase phase = Phase::backlog;
  bool replayable = true;
  bool bounded = false;   // It counts against the queue's bound.
  bool root = false;      // It started while nobody needed it.
  bool probe = false;     // The breaker watches it.
  bool lent = false;      // It waits for other jobs, and does not count as active.
  bool unwanted = false;  // Its caller has cancelled or interrupted it, so its failure says nothing about the pool.
  std::optional<Duration> queue_timeout;
  Duration waited{};
  Instant arrived;
  std::uint64_t sequence = 0;  // Orders those that arrived at the same instant.
  Instant since;               // In this phase.
  Instant tail_since;          // Ready in a batch that has begun.
  Instant alarm = kNever;
  std::unique_ptr<Ending> previous;
  std::unique_ptr<Ties> ties_if_any;

  Ties& ties() { return *(ties_if_any ? ties_if_any : ties_if_any = std::make_unique<Ties>()); }
  [[nodiscard]] const Ties& ties() const {
    static const Ties kNone;
    return ties_if_any ? *ties_if_any : kNone;
  }

  [[nodiscard]] bool needed() const { return needers > 0; }
  [[nodiscard]] bool started() const { return phase == Phase::running || phase == Phase::fallback; }

  [[nodiscard]] Progress progress() const {
    return {attempts, root, phase == Phase::fallback, previous ? std::optional(*previous) : std::nullopt, waited};
  }
};

struct ById {
  bool operator()(const Job* left, const Job* right) const { return left->id < right->id; }
};

struct OldestFirst {
  bool operator()(const Job* left, const Job* right) const {
    return std::tie(left->since, left->sequence) < std::tie(right->since, right->sequence);
  }
};

struct OldestTailFirst {
  bool operator()(const Job* left, const Job* right) const {
    return std::tie(left->tail_since, left->sequence) < std::tie(right->tail_since, right->sequence);
  }
};

struct BatchTerms {
  JobId id = 0;
  std::optional<unsigned> share;  // Its -j.
  bool fail_fast = false;
};

struct Batch {
  BatchTerms terms;
  Pool* pool = nullptr;
  std::set<Job*, ById> backlog;
  std::set<Job*, ById> admitted;
  std::uint64_t done = 0;
  unsigned running = 0;
  bool begun = false;
};

// One caller's wait for some jobs: a run, a batch, a call or a wait.
struct Wait {
  WaitId id = 0;
  Job* parent = nullptr;  // The job that the caller belongs to.
  std::set<Job*, ById> pending;
  std::optional<Batch> batch;
  bool lending = false;  // It is among its parent's joins.
  bool sealed = false;   // No job will be added.
  bool closed = false;   // Nothing is pending, and its release has been asked for.
};

}  // namespace bulkhead::policy
