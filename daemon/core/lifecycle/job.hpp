// A job, and the states that each attempt at it passes through:
//
//   Queued ─▶ Granted ─┬─▶ Committing ──────┬─▶ Launched ─┬─▶ Ended ─▶ recorded and delivered ─▶ acknowledged
//      ▲               ├─▶ AwaitingStreams ─┤             │
//      │               └────────────────────┘             │
//      └───────────── a retry, or a start that did not happen
//
// A lease is Held in place of Launched. An item that is handed over ahead goes from Queued to Launched without a slot.
#pragma once

#include <variant>

#include "common/base/payload.hpp"
#include "core/policy/job.hpp"

namespace bulkhead::lifecycle {

using RequestId = std::uint64_t;
using Report = std::shared_ptr<const FinishedJob>;

// Keepers of one lineage have each handed all their results to the next.
using LineageId = std::uint64_t;

using policy::Executor;

// Where an attached job's next attempt gets its descriptors.
enum class Streams : unsigned char {
  ready,  // It needs none, or has some that serve every attempt.
  ready_once,
  on_demand,  // Its owner must be asked.
};

// What was captured of a job's latest launch.
struct Output {
  Payload stdout;
  Payload stderr;
  bool is_cut = false;
};

struct Queued {};

// It has a slot, and waits for the keeper, the store or its owner to come back.
struct Granted {};

// The start of a detached job goes to disk before anything runs.
struct Committing {
  LineageId lineage = 0;
};

struct AwaitingStreams {
  Instant deadline = kNever;
};

struct Launched {
  std::optional<LineageId> lineage;  // None for a worker's call.
  std::optional<Ending> stop = {};   // It has been told to stop.
  std::string remark = {};           // On the processes that it waits for, once its first has exited.
};

struct Held {};

// It stays until its outcome is safe without the keeper's copy: in the store, and with its owner.
struct Ended {
  enum class Recording : unsigned char { pending, failed, done };

  Report report;
  Recording recording = Recording::pending;
  bool is_final = false;     // No crash can change the outcome any more, so anybody may be told.
  bool has_waiters = false;  // The scheduler has yet to release its watchers and dependents.
  bool is_delivered = false;
  unsigned deliveries = 0;               // Under way.
  std::vector<RequestId> watchers = {};  // They wait for it to be final.
};

using Attempt = std::variant<Queued, Granted, Committing, AwaitingStreams, Launched, Held, Ended>;

// All that a job needs from its first start on, and an attached job from the beginning. A queue may hold millions of
// detached jobs, so this is made only when it is first changed.
struct RunState {
  Attempt attempt;
  Streams streams = Streams::ready;
  bool is_unclaimed = false;  // An earlier daemon had it, and its client may still come back.
  bool is_disowned = false;   // It could not be stored, so its caller was told that it does not exist.
  bool was_with_keeper = false;
  bool is_stop_saved = false;
  int client = 0;
  std::uint64_t index = 0;  // Its owner's number for it.
  std::string token;        // That of a detached job is only in the store.
  std::optional<WallTime> started;
  std::optional<Duration> ran;
  Usage usage;
  Output output;
};

struct Job : policy::Job {
  Lazy<RunState> run_state;

  template <class State>
  [[nodiscard]] const State* in() const {
    return std::get_if<State>(&run_state->attempt);
  }

  template <class State>
  [[nodiscard]] State* edit() {
    return in<State>() != nullptr ? &std::get<State>(run_state.edit().attempt) : nullptr;
  }

  [[nodiscard]] bool runs_on_worker() const { return executor == Executor::worker && !progress->in_fallback; }

  // Neither the store nor a keeper's note has a call or a lease.
  [[nodiscard]] bool is_call_or_lease() const { return executor != Executor::process; }

  // Its result, once others than its owner may know it.
  [[nodiscard]] Report final_report() const {
    const auto* ended = in<Ended>();
    return ended != nullptr && ended->is_final ? ended->report : nullptr;
  }
};

// Every job in the scheduler is one of ours.
inline Job& from(policy::Job& job) { return static_cast<Job&>(job); }
inline const Job& from(const policy::Job& job) { return static_cast<const Job&>(job); }

}  // namespace bulkhead::lifecycle
