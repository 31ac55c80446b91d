#include "core/lifecycle/outcomes.hpp"

#include "common/base/format.hpp"

namespace bulkhead::lifecycle {
namespace {

using Recording = Ended::Recording;

// Other pools' commits wait behind these.
constexpr std::size_t kMostUnrecorded = 256;
constexpr std::size_t kWatchersAtOnce = policy::Agenda::kStepsInARound;

JobResult result_of(const Job& job, policy::Finished finished, WallTime now) {
  const RunState& run_state = *job.run_state;
  return {.ending = std::move(finished.ending),
          .fallback = std::move(finished.fallback),
          .attempts = job.progress->attempts,
          .started = job.progress->attempts > 0 ? run_state.started : std::nullopt,
          .finished = now,
          .waited = job.progress->waited,
          .ran = run_state.ran,
          .usage = run_state.usage,
          .cuts = job.progress->cuts};
}

bool belongs_in_history(const Job& job, const JobResult& result) {
  const bool was_turned_away = result.ending.outcome == Outcome::rejected && !result.fallback && !job.is_detached;
  return !job.is_call_or_lease() && !job.run_state->is_disowned && !was_turned_away;
}

Record::Urgency urgency_of(const policy::Finished& finished) {
  if (finished.job->is_detached || finished.has_dependents) return Record::Urgency::insistent;
  return finished.has_watchers ? Record::Urgency::now : Record::Urgency::lazy;
}

}  // namespace

void Outcomes::finish(Job& job, policy::Finished finished) {
  Request* owner = finished.owner != nullptr ? requests_.find(finished.owner->id) : nullptr;
  const Record::Urgency urgency = urgency_of(finished);
  const bool has_waiters = finished.has_watchers || finished.has_dependents;
  const Report report =
      std::make_shared<const FinishedJob>(FinishedJob{job.record, result_of(job, std::move(finished), core_.now.wall)});
  const bool is_kept = belongs_in_history(job, report->result);
  INVARIANT(job.in<Queued>());
  job.run_state.edit().attempt =
      Ended{.report = report, .recording = is_kept ? Recording::pending : Recording::done, .has_waiters = has_waiters};
  core_.jobs.release_key(job);
  if (!job.is_detached) core_.notify(JobFinished{report});
  if (owner != nullptr) deliver(*owner, job);
  if (is_kept) record(job, urgency);
  carry_on(job);
}

void Outcomes::leave_behind(const Job& job, policy::LeftBehind left) {
  Request* owner = requests_.find(left.owner->id);
  if (owner == nullptr) return;
  const JobResult result = result_of(job, {.ending = std::move(left.ending)}, core_.now.wall);
  deliver(*owner, Deliver{std::make_shared<const FinishedJob>(FinishedJob{job.record, result}), job.run_state->index});
}

void Outcomes::note_waiters_released(Job& job) {
  job.edit<Ended>()->has_waiters = false;
  carry_on(job);
}

void Outcomes::record(Job& job, Record::Urgency urgency) {
  Ended& ended = *job.edit<Ended>();
  ended.recording = Recording::pending;
  core_.to_store(Record{ended.report, job.run_state->token, urgency});
  if (urgency != Record::Urgency::insistent) return;
  unrecorded_.insert(job.id());
  judge_congestion();
}

void Outcomes::on(const Recorded& event) {
  Job* job = core_.jobs.find(event.job);
  auto* ended = job != nullptr ? job->edit<Ended>() : nullptr;
  if (ended == nullptr) return;
  ended->recording = event.succeeded ? Recording::done : Recording::failed;
  unrecorded_.erase(event.job);
  judge_congestion();
  carry_on(*job);
}

void Outcomes::follow_store() {
  judge_congestion();
  for (const JobId id : unrecorded_) carry_on(*core_.jobs.find(id));
}

// A store that fails holds nothing up: expiries and skips are then only told late.
void Outcomes::judge_congestion() {
  core_.scheduler.set_congested(unrecorded_.size() >= kMostUnrecorded && core_.store == StoreState::writable);
}

void Outcomes::deliver(Request& request, Job& job) {
  Ended& ended = *job.edit<Ended>();
  if (!job.is_call_or_lease() && request.delivering.insert(job.id()).second) ++ended.deliveries;
  deliver(request, Deliver{ended.report, job.run_state->index, job.run_state->output});
}

void Outcomes::deliver(Request& request, Deliver result) {
  const bool succeeded = result.report->result.answer().outcome == Outcome::succeeded;
  const JobId id = result.report->record.id;
  core_.to_request(request.id, std::move(result));
  if (succeeded || !request.fails_fast) return;
  requests_.call_off(
      request, Ending::cancelled(id != 0 ? text("job {} of its batch failed", id) : "an item of its batch was lost"));
}

void Outcomes::end_delivery(JobId id, bool has_arrived) {
  Job& job = *core_.jobs.find(id);
  Ended& ended = *job.edit<Ended>();
  --ended.deliveries;
  if (has_arrived) {
    ended.is_delivered = true;
    Output& output = job.run_state.edit().output;
    output = {.is_cut = output.is_cut || !output.stdout.empty() || !output.stderr.empty()};
  }
  carry_on(job);
}

void Outcomes::tell_when_final(Request& request, Job& job) {
  Ended& ended = *job.edit<Ended>();
  if (ended.is_final) return core_.to_request(request.id, Deliver{ended.report});
  ended.watchers.push_back(request.id);
  ++request.untold;
}

// A detached job's outcome is final when the store has it, or will never be read again. For an attached job the store
// is only history, and is not waited for while it fails.
bool Outcomes::is_final(const Job& job) const {
  const Recording recording = job.in<Ended>()->recording;
  if (job.is_detached) return recording == Recording::done || core_.store == StoreState::unusable;
  return recording != Recording::pending || core_.store != StoreState::writable;
}

void Outcomes::make_final(Job& job) {
  Ended& ended = *job.edit<Ended>();
  ended.is_final = true;
  if (job.is_detached && !job.run_state->is_disowned) core_.notify(JobFinished{ended.report});
  for (std::size_t told = 0; const RequestId watcher : ended.watchers) {
    if (++told <= kWatchersAtOnce) {
      tell(watcher, ended.report);
    } else {
      to_tell_.emplace_back(watcher, ended.report);
    }
  }
  ended.watchers.clear();
}

void Outcomes::tell_more_watchers() {
  for (std::size_t told = 0; told < kWatchersAtOnce && !to_tell_.empty(); ++told) {
    tell(to_tell_.front().first, to_tell_.front().second);
    to_tell_.pop_front();
  }
}

void Outcomes::tell(RequestId watcher, const Report& report) {
  Request* request = requests_.find(watcher);
  if (request == nullptr || request->untold == 0) return;  // It has given up.
  core_.to_request(watcher, Deliver{report});
  --request->untold;
  requests_.release_if_due(*request);
}

void Outcomes::carry_on(Job& job) {
  const Ended& ended = *job.in<Ended>();
  const RunState& run_state = *job.run_state;
  if (!ended.is_final && is_final(job)) make_final(job);
  if (ended.recording == Recording::pending || ended.deliveries > 0 || run_state.is_unclaimed || ended.has_waiters)
    return;

  // Its client has no result and may send the request again, which must not run a second time.
  const bool may_be_resent = !ended.is_delivered && !run_state.token.empty() && run_state.was_with_keeper;
  if (ended.recording == Recording::failed && may_be_resent && core_.store != StoreState::unusable) {
    return record(job, Record::Urgency::insistent);
  }
  if (run_state.was_with_keeper) core_.to_executor(Acknowledge{job.id()});
  core_.jobs.remove(job);
}

}  // namespace bulkhead::lifecycle
