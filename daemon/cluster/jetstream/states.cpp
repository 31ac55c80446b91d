#include "cluster/jetstream/states.hpp"

#include <array>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::cluster {
namespace {

constexpr std::size_t kLongestCommandShown = 500;

Duration time_between(WallTime earlier, WallTime later) { return std::max(later - earlier, 0us); }

Ending cancellation(const State& state) {
  return Ending::decided(Outcome::cancelled, "cancelled by " + state.cancelled_by.value_or(""));
}

void note_start(api::Job& job, WallTime time) {
  job.started_at = time;
  job.wait_seconds = time_between(job.submitted_at, time);
}

void requeue(State& state) {
  state.hold.reset();
  state.job.state = JobState::queued;
  state.job.host.reset();
  state.job.run_seconds.reset();
}

void add_note(api::Job& job, const std::string& note) { job.note = job.note ? *job.note + "; " + note : note; }

}  // namespace

State first_state(const Order& order) {
  return {.job = {.id = order.id,
                  .pool = order.pool,
                  .kind = JobKind::submit,
                  .user = order.user,
                  .uid = order.uid,
                  .command = shell_words(order.argv, kLongestCommandShown),
                  .key = order.key,
                  .submitted_at = order.submitted_at},
          .retries = order.retries,
          .queue_timeout = order.queue_timeout,
          .drawn_at = order.drawn_at};
}

bool could_lead_to(const State& earlier, const State& later) {
  const bool has_other_holder = earlier.hold && later.hold && earlier.holds == later.holds &&
                                (earlier.hold->host != later.hold->host || earlier.hold->daemon != later.hold->daemon);
  return !is_finished(earlier) && earlier.holds <= later.holds && earlier.renewals <= later.renewals &&
         !has_other_holder && (!earlier.cancelled_by || later.cancelled_by);
}

bool abridge(State& state) {
  constexpr std::size_t kShortest = 40;
  api::Job& job = state.job;
  const std::array texts{&job.note, &job.reason, &job.command};
  const auto length = [](const std::optional<std::string>* words) { return *words ? (*words)->size() : 0; };
  std::optional<std::string>& longest = **std::ranges::max_element(texts, {}, length);
  if (!longest || longest->size() < 2 * kShortest) return false;
  longest = shorten(*longest, longest->size() / 2);
  return true;
}

bool settle(State& state, WallTime now) {
  if (is_finished(state)) return false;
  const bool has_waited_too_long = state.queue_timeout && now - state.job.submitted_at >= *state.queue_timeout;
  if (state.cancelled_by && !state.hold) {
    end_as(state, cancellation(state), now);
  } else if (state.cancelled_by && now - state.hold->renewed_at > state.hold->timeout) {
    add_note(state.job, text("host {} was silent, so the job may have run on there", state.hold->host));
    end_as(state, cancellation(state), now);
  } else if (has_waited_too_long && state.job.attempts == 0) {
    end_as(state, Ending::expired(*state.queue_timeout), now);
  }
  return is_finished(state);
}

void end_as(State& state, const Ending& ending, WallTime now) {
  api::Job& job = state.job;
  state.hold.reset();
  job.state = JobState::finished;
  job.outcome = ending.outcome;
  job.exit_code = ending.status;
  job.reason = ending.reason;
  job.leftovers = 0;
  job.finished_at = now;
  if (!job.started_at) job.wait_seconds = time_between(job.submitted_at, now);
}

void take(State& state, Hold hold) {
  api::Job& job = state.job;
  hold.earlier_attempts = job.attempts;
  ++job.attempts;
  ++state.holds;
  ++state.renewals;
  job.state = JobState::running;
  job.host = hold.host;
  job.run_seconds = 0s;
  if (!job.started_at) note_start(job, hold.renewed_at);
  state.hold = std::move(hold);
}

void renew(State& state, const std::optional<api::Job>& local, WallTime now) {
  Hold& hold = *state.hold;
  api::Job& job = state.job;
  ++state.renewals;
  hold.renewed_at = now;
  if (!local) return;
  hold.local_id = local->id;
  job.state = local->state == JobState::queued ? JobState::queued : JobState::running;
  job.attempts = hold.earlier_attempts + std::max(local->attempts, 1U);
  job.degraded = local->degraded;
  job.run_seconds = local->run_seconds;
  if (hold.earlier_attempts == 0 && local->started_at) note_start(job, *local->started_at);
}

void finish(State& state, const api::Job& local, WallTime now) {
  renew(state, local, now);
  // A daemon that is stopped cancels its jobs.
  const bool is_host_at_fault = local.outcome == Outcome::lost || local.outcome == Outcome::cancelled;
  if (is_host_at_fault && can_move(state) && !state.cancelled_by) {
    return lose(state, text("it ended on host {} ({})", state.hold->host, local.reason.value_or("")), now);
  }
  api::Job& job = state.job;
  job.attempts = state.hold->earlier_attempts + local.attempts;
  if (job.attempts == 0) job.started_at.reset();
  end_as(state, {.outcome = *local.outcome, .status = local.exit_code.value_or(exit_status::kOwnError)},
         local.finished_at.value_or(now));
  job.reason = local.outcome == Outcome::cancelled && state.cancelled_by ? cancellation(state).reason : local.reason;
  if (local.note) add_note(job, *local.note);
  job.signal = local.signal;
  job.leftovers = local.leftovers;
  job.cpu_seconds = local.cpu_seconds;
  job.peak_memory_bytes = local.peak_memory_bytes;
  job.output_bytes = local.output_bytes;
  job.output_dropped_bytes = local.output_dropped_bytes;
}

void hand_back(State& state) {
  state.job.attempts = state.hold->earlier_attempts;
  if (state.job.attempts == 0) state.job.started_at.reset();
  requeue(state);
}

void lose(State& state, std::string_view cause, WallTime now) {
  api::Job& job = state.job;
  if (job.degraded) ++job.attempts;  // The fallback has had that number in the log.
  job.degraded = false;
  if (job.attempts > state.retries) return end_as(state, Ending::lost(text("{}, and no retry is left", cause)), now);
  job.note = text("moved after attempt {}: {}", job.attempts, cause);
  requeue(state);
}

api::Job view_of(const State& state, WallTime now) {
  api::Job job = state.job;
  if (is_finished(state)) return job;
  if (!job.started_at) job.wait_seconds = time_between(job.submitted_at, now);
  if (!state.hold) return job;
  const Hold& hold = *state.hold;
  const Duration silence = time_between(hold.renewed_at, now);
  if (job.run_seconds) *job.run_seconds += silence;
  job.host_is_silent = is_silent(hold.renewed_at, hold.timeout, now);
  if (!job.host_is_silent) return job;
  add_note(job, text("host {} has been silent for {}; {}", hold.host, format_duration(silence),
                     can_move(state) ? text("after {} the job is taken from it", format_duration(hold.timeout))
                                     : "the job has no retries, so it stays there until the host is back"));
  return job;
}

}  // namespace bulkhead::cluster
