// Jobs, and waits for them. The scheduler links them and changes them, but its caller owns them.
//
// A job is in one Phase at a time, and only Pool::enter and Pool::leave change that:
//
//   backlog, blocked ─▶ ready ─▶ running ─▶ finished
//                        ▲ │       │ └─▶ fallback ─▶ finished
//      parked, suspended ◀─┘       └─▶ backoff ─▶ ready
//
// A job can finish from any phase, as when it is cancelled, and can reach its fallback without having run. An item may
// go from `backlog` to `running` by way of `ahead`.
#pragma once

#include <set>
#include <tuple>

#include "common/base/lazy.hpp"
#include "common/model/job.hpp"

namespace bulkhead::policy {

class Pool;
struct Wait;
struct Job;

enum class Phase : unsigned char {
  backlog,    // An item that its batch's share does not yet admit.
  ahead,      // Such an item, which the keeper has and may start in the slot of another. See ahead.cpp.
  blocked,    // It comes after jobs that are unfinished.
  ready,      // It wants a slot.
  parked,     // It is detached, and its start cannot be stored now.
  suspended,  // Its turn has come while its caller was stopped.
  backoff,    // It is between attempts.
  running,    // It has a slot, or has lent it.
  fallback,   // It has one of the fallback's slots.
  finished,
};

// What does a job's own work. A fallback is always a process.
enum class Executor : unsigned char {
  process,
  worker,
  caller,  // The job is a lease.
};

struct ById {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)

  bool operator()(const Job* left, const Job* right) const;
  bool operator()(const Wait* left, const Wait* right) const;
};

using JobSet = std::set<Job*, ById>;
using WaitSet = std::set<Wait*, ById>;

// Where a job with a jobserver stands with its latest token.
enum class TokenState : unsigned char {
  asked,      // Its build has taken all that it got, and may want another.
  offered,    // Its build has not taken it yet.
  recalled,   // It gets no other until it asks again.
  uncounted,  // An earlier daemon gave it its tokens, so it may have all slots.
};

// Which jobs and waits depend on a job, and on which it depends. Most jobs have none.
struct Relations {
  // The earlier jobs that it still waits for, as under --after.
  JobSet after;
  JobSet dependents;
  WaitSet watchers;  // The waits for it, besides its owner.

  WaitSet waits;         // Those that it has open, the held one included.
  unsigned lending = 0;  // How many of them have lent its slot.
  Wait* held = nullptr;  // The last of them, whose release waits for a slot.

  // How many started jobs wait for it, plus the needed jobs that come after it. Above zero, it is needed.
  unsigned need_count = 0;
  // It is included in the `need_count` of each job that it comes after.
  bool passes_need = false;
  bool has_seen_a_lease_end = false;
  unsigned depth = 0;  // How many jobs wait above it.

  unsigned tokens = 0;  // The slots that its jobserver holds, beside its own.
  TokenState token_state = TokenState::recalled;

  Outcome outcome = Outcome::lost;  // Once it has finished.
};

// A queue may hold millions, so what only some have is kept apart.
struct Job {
  JobRecord record;
  Lazy<Progress> progress;
  Lazy<Relations> relations;
  Pool* pool = nullptr;   // Until it has finished, and all that waited for it has been released.
  Wait* owner = nullptr;  // That of the run, batch or call that made it.
  Instant arrived;
  Instant since;  // In this phase.
  Instant alarm = kNever;
  std::uint32_t sequence = 0;  // Orders those that arrived at the same instant.
  Phase phase = Phase::backlog;
  Executor executor = Executor::process;
  bool is_detached : 1 = false;
  bool is_bounded : 1 = false;  // It counts against the queue's bound.
  bool is_probe : 1 = false;    // The breaker watches it.
  // A ready item of a batch that has begun. Its wait counts as contention, and not as starvation.
  bool is_later_item : 1 = false;
  // A call, a lease or a fan-out that has not begun. Its caller gives up soon, so overload.hpp applies to it.
  bool is_latency_sensitive : 1 = false;
  // A latency-sensitive job that arrived during overload. These are served newest first.
  bool is_newest_first : 1 = false;
  bool is_continuing : 1 = false;  // It is ready, in a request with a deadline that has begun.
  bool is_overdue : 1 = false;     // It has timed out, and keeps its slot because it goes on.
  bool is_stopped : 1 = false;     // By its caller, as with Ctrl-Z.
  bool has_lent : 1 = false;       // It waits for other jobs, and does not count as active.
  bool keeps_tokens : 1 = false;   // It has lent only its own slot, and its build goes on.
  bool may_go_ahead : 1 = false;   // An item that needs nothing more from its caller.
  // Its caller has cancelled or interrupted it. It gets no retry or fallback, and the breaker ignores its failure.
  bool is_unwanted : 1 = false;

  [[nodiscard]] JobId id() const { return record.id; }
  [[nodiscard]] const JobClaim& claim() const { return *record.terms->claim; }
  [[nodiscard]] unsigned slots_held() const { return progress->holding.slots + relations->tokens; }
  [[nodiscard]] unsigned slots_in_use() const {
    return has_lent ? (keeps_tokens ? relations->tokens : 0) : slots_held();
  }
  [[nodiscard]] bool is_lease() const { return executor == Executor::caller; }
  [[nodiscard]] bool is_needed() const { return relations->need_count > 0; }
  [[nodiscard]] bool is_started() const { return phase == Phase::running || phase == Phase::fallback; }
  [[nodiscard]] bool is_under_way() const { return is_started() || phase == Phase::ahead; }
  [[nodiscard]] bool is_finished() const { return phase == Phase::finished; }
};

struct BatchTerms {
  JobId id = 0;
  std::optional<unsigned> share;  // Its -j.
  bool is_whole = false;          // It is one request: admitted or refused whole, with one place in the queue.
  Uid user = 0;
  SharedClaim claim = {};  // Of each item.
};

// A request's place in its pool's queue.
struct Place {
  Instant arrived;
  std::uint32_t sequence = 0;
  bool is_bounded = false;
  bool is_latency_sensitive = false;
  bool is_newest_first = false;
};

struct Batch {
  BatchTerms terms;
  Pool* pool = nullptr;
  JobSet backlog;
  JobSet awaited;  // Those of the backlog that a job other than the batch's parent needs.
  JobSet admitted;
  JobSet ahead;
  bool is_recalling = false;
  unsigned quick_successes = 0;  // In a row.
  std::uint64_t done = 0;
  unsigned running = 0;
  std::optional<Instant> begun;
  std::optional<Place> place;            // That of a whole one, which its items take.
  std::optional<Rejection> turned_away;  // A whole one that is refused, and answered by the fallback.
};

// One caller's wait for some jobs: a run, a batch, a call or a wait. It is released once, after it was sealed.
struct Wait {
  std::uint64_t id = 0;
  Job* parent = nullptr;  // The job that the caller belongs to.
  JobSet pending;
  std::optional<Batch> batch;
  std::optional<Deadline> deadline;
  bool needs_its_jobs = true;  // If it has a parent.
  bool is_a_pipe = false;      // It has no caller: its parent may block on a pipe to its one job.
  bool is_lending = false;
  bool is_sealed = false;  // No job will be added.
  bool is_over = false;    // Nothing is pending. It has been released, or is held for its parent's slot.
};

inline bool ById::operator()(const Job* left, const Job* right) const { return left->id() < right->id(); }
inline bool ById::operator()(const Wait* left, const Wait* right) const { return left->id < right->id; }

inline Batch* batch_of(const Job& job) {
  return job.owner != nullptr && job.owner->batch ? &*job.owner->batch : nullptr;
}

// The started job that made this one and waits for it.
inline const Job* parent_of(const Job& job) { return job.owner != nullptr ? job.owner->parent : nullptr; }

inline std::optional<Deadline> deadline_of(const Job& job) {
  return job.owner != nullptr ? job.owner->deadline : std::nullopt;
}

inline Instant due_at(const Job& job) { return deadline_of(job).value_or(Deadline{kNever}).at; }

// From its batch's first start on, an item's wait is contention and no longer starvation.
inline Instant contending_since(const Job& item) { return std::max(item.since, *batch_of(item)->begun); }

}  // namespace bulkhead::policy
