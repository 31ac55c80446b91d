// How a job's state changes. It has no I/O and no clock.
//
//   queued ──take──▶ held ──finish──▶ finished
//     │  ▲            │ ╰─ renew           ▲
//     │  ╰────────────╯ hand_back, lose    │
//     ╰──────────────settle────────────────╯
#pragma once

#include "cluster/jetstream/schema.hpp"

namespace bulkhead::cluster {

State first_state(const Order& order);

inline bool is_finished(const State& state) { return state.job.outcome.has_value(); }

// Only such a job has a watchdog, and may be taken from a host.
inline bool can_move(const State& state) { return state.retries > 0; }

// Whether the changes below could turn one state into the other.
bool could_lead_to(const State& earlier, const State& later);

// Halves the longest of the job's texts, for a server that takes only short messages. Returns false if all are short.
bool abridge(State& state);

// Ends a job that has expired, or has been cancelled and has no host to say so. Returns whether it did.
bool settle(State& state, WallTime now);
void end_as(State& state, const Ending& ending, WallTime now);

// From here on the job counts as started, since it may be.
void take(State& state, Hold hold);

// `local` is the job as its host's daemon shows it.
void renew(State& state, const std::optional<api::Job>& local, WallTime now);
void finish(State& state, const api::Job& local, WallTime now);

// The host knows that it has not started the job.
void hand_back(State& state);

// The job's processes are gone, with no result. It is queued again if it has an attempt left.
void lose(State& state, std::string_view cause, WallTime now);

// With all that depends on the time.
api::Job view_of(const State& state, WallTime now);

}  // namespace bulkhead::cluster
