#include "core/lifecycle/attempts.hpp"

#include <csignal>

#include "core/lifecycle/saved_forms.hpp"
#include "core/policy/retries.hpp"

namespace bulkhead::lifecycle {
namespace {

std::optional<Duration> timeout_of(const Job& job) {
  const PoolSpec& pool = job.pool->spec();
  if (job.progress->in_fallback) return pool.fallback->timeout;
  const std::optional<Duration>& asked = job.record.terms->timeout;
  return asked && pool.timeout ? std::min(asked, pool.timeout) : std::max(asked, pool.timeout);
}

// A reload may have taken it away since the job got its slot. The job then gets a note of that.
bool note_if_fallback_is_gone(Job& job) {
  const bool is_gone = job.progress->in_fallback && !job.pool->spec().fallback;
  if (is_gone) policy::forgo_granted(job, "a reload has removed it");
  return is_gone;
}

void take_figures(Job& job, Exited& exited) {
  RunState& run_state = job.run_state.edit();
  run_state.output = std::move(exited.output);
  if (job.record.logged) {
    run_state.usage.add_log(job.progress->launches(), exited.usage);
  } else {
    run_state.usage.output_dropped = exited.usage.output_dropped;
  }
  run_state.usage.add_leftovers(exited.usage);
  run_state.usage.output_failure = std::move(exited.usage.output_failure);
  run_state.usage.add_cpu_and_memory(exited.usage);
  const bool is_lost = exited.ending.outcome == Outcome::lost;
  if (is_lost) {  // What this launch used is not known, so neither is the whole.
    run_state.usage.cpu.reset();
    run_state.usage.peak_memory.reset();
  }
  if (job.progress->in_fallback || is_lost) return;
  run_state.ran = exited.ran;
  if (job.progress->attempts == 1 && exited.started) run_state.started = exited.started;  // Its timeout ran from then.
}

template <class Set, class Value>
void include_if(bool is_member, Set& set, Value value) {
  if (is_member) {
    set.insert(value);
  } else {
    set.erase(value);
  }
}

}  // namespace

void Attempts::set_state(Job& job, Attempt state) {
  count(job, -1);
  job.run_state.edit().attempt = std::move(state);
  count(job, +1);
}

void Attempts::count(Job& job, int change) {
  if (job.in<Granted>()) include_if(change > 0, granted_, &job);
  if (job.in<Committing>()) under_way_ += change;
  if (const auto* awaiting = job.in<AwaitingStreams>()) {
    include_if(change > 0, deadlines_, std::pair(awaiting->deadline, job.id()));
  }
  if (const auto* launched = job.in<Launched>()) {
    under_way_ += change;
    if (launched->lineage) include_if(change > 0, with_keeper_, &job);
  }
}

void Attempts::start(Job& job) {
  note_start(job);
  proceed(job);
}

// Its streams stay ready until it begins, since it may come back.
void Attempts::hand_ahead(Job& job) {
  const Streams streams = job.run_state->streams;
  job.run_state.edit().started = core_.now.wall;
  launch(job, nullptr);
  job.run_state.edit().streams = streams;
}

void Attempts::on(const Began& event) {
  Job* job = core_.jobs.find(event.job);
  if (job == nullptr || job->phase != policy::Phase::ahead) return;
  if (job->run_state->streams == Streams::ready_once) job->run_state.edit().streams = Streams::on_demand;
  policy::Scheduler::take_over(*job, event.slot, core_.now.instant);
  note_start(*job);
}

void Attempts::note_start(Job& job) {
  RunState& run_state = job.run_state.edit();
  if (job.progress->attempts == 1 && !job.progress->in_fallback) {
    run_state.started = core_.now.wall;
    // An item waits only from when its batch admits it, not from when it was read ahead.
    if (job.record.links->batch != 0) job.record.submitted = core_.now.wall - job.progress->waited;
  }
  core_.notify(JobStarted{&job});
}

void Attempts::proceed(Job& job) {
  const RunState& run_state = *job.run_state;
  if (job.is_unwanted) return set_state(job, Granted());  // Its Stop is on the way.
  if (note_if_fallback_is_gone(job)) return drop(job, std::nullopt);
  // Only its client can say what it runs.
  if (run_state.is_unclaimed && run_state.token.empty()) {
    policy::forgo_granted(job, "the daemon restarted, and its client cannot return without a token");
    return drop(job, std::nullopt);
  }
  if (run_state.is_unclaimed) return set_state(job, Granted());

  const bool can_commit = !job.is_detached || core_.store == StoreState::writable;
  if (!can_commit || !core_.scheduler.pools().can_launch()) {
    if (!job.progress->in_fallback) return take_back(job);
    if (can_commit || core_.store != StoreState::unusable) return set_state(job, Granted());
    policy::forgo_granted(job, "the store cannot be used");
    return drop(job, std::nullopt);
  }
  if (job.is_lease()) return grant_lease(job);
  if (job.is_detached) {
    set_state(job, Committing{lineage_});
    return core_.to_store(CommitStart{pending_form(job, core_.boot)});
  }
  if (run_state.streams != Streams::on_demand) return launch(job, nullptr);
  const std::optional<Duration> timeout = timeout_of(job);
  set_state(job, AwaitingStreams{timeout ? core_.now.instant + *timeout + 1s : kNever});
  core_.to_request(job.owner->id, AskForStreams{job.id(), run_state.index});
}

void Attempts::proceed_with_all() {
  for (policy::Job* job : policy::JobSet(granted_)) proceed(from(*job));
}

void Attempts::on(const StartCommitted& event) {
  Job* job = core_.jobs.find(event.job);
  const auto* committing = job != nullptr ? job->in<Committing>() : nullptr;
  if (committing == nullptr) return;
  if (!event.succeeded) return take_back(*job);
  if (!event.launch) policy::forgo_granted(*job, "the store that had its command is gone");
  if (!event.launch || note_if_fallback_is_gone(*job)) return drop(*job, std::nullopt);
  if (committing->lineage != lineage_ || !core_.scheduler.pools().can_launch()) return take_back(*job);
  launch(*job, event.launch);
}

void Attempts::on(const StreamsCame& event) {
  Job* job = core_.jobs.find(event.job);
  if (job == nullptr || !job->in<AwaitingStreams>()) return;
  job->run_state.edit().streams = Streams::ready_once;
  proceed(*job);
}

void Attempts::launch(Job& job, std::shared_ptr<const Program> stored) {
  RunState& run_state = job.run_state.edit();
  if (run_state.streams == Streams::ready_once) run_state.streams = Streams::on_demand;
  run_state.was_with_keeper = !job.is_call_or_lease();
  set_state(job, Launched{job.runs_on_worker() ? std::nullopt : std::optional(lineage_)});
  const auto owner = job.owner != nullptr ? std::optional(job.owner->id) : std::nullopt;
  core_.to_executor(Launch{&job, owner, std::move(stored), timeout_of(job)});
  if (owner && from(*job.owner).is_suspended) core_.to_executor(SendSignal{job.id(), SIGSTOP});
}

void Attempts::grant_lease(Job& job) {
  set_state(job, Held());
  core_.to_executor(NoteLease{&job});
  core_.to_request(job.owner->id, Leased{job.id()});
}

void Attempts::on(const ReturnLease& event) {
  Job* job = core_.jobs.find(event.job);
  if (job != nullptr && job->in<Held>()) end_lease(*job, Ending::exited(event.has_failed ? 1 : 0));
}

void Attempts::end_lease(Job& job, Ending ending) {
  if (job.run_state->is_unclaimed) core_.jobs.set_unclaimed(job, false);
  job.run_state.edit().ran = core_.now.instant - job.since;
  set_state(job, Queued());
  core_.to_executor(ForgetLease{job.id()});
  core_.scheduler.ended(job, std::move(ending), core_.now.instant);
}

// The attempt has not run. The job's own command goes back to the queue. A fallback has none, and keeps its slot.
void Attempts::take_back(Job& job) {
  const auto* launched = job.in<Launched>();
  if (job.is_unwanted || job.is_overdue) return drop(job, launched != nullptr ? launched->stop : std::nullopt);
  const bool may_be_stored = job.is_detached && (launched != nullptr || job.in<Committing>());
  set_state(job, Queued());
  if (!job.progress->in_fallback) core_.scheduler.unstart(job);
  if (job.progress->attempts == 0) job.run_state.edit().started.reset();
  if (may_be_stored) core_.to_store(Save{pending_form(job, core_.boot)});
  if (job.progress->in_fallback) proceed(job);
}

void Attempts::drop(Job& job, std::optional<Ending> ending) {
  set_state(job, Queued());
  core_.scheduler.drop(job, std::move(ending), core_.now.instant);
}

void Attempts::stop(Job& job, const Ending& ending) {
  if (!job.is_under_way()) return;  // An earlier effect has ended it.
  if (job.in<Held>()) return end_lease(job, ending);
  auto* launched = job.edit<Launched>();
  if (launched == nullptr) return drop(job, ending);
  if (launched->stop && !job.runs_on_worker()) return;  // A call runs on after a hang-up, but not after a cancel.
  launched->stop = ending;
  core_.to_executor(Stop{&job, ending});
  // It may exit by itself first, and the next daemon must not try it again then.
  if (job.is_detached) core_.to_store(Save{pending_form(job, core_.boot)});
}

void Attempts::on(const StopSaved& event) {
  if (Job* job = core_.jobs.find(event.job)) job->run_state.edit().is_stop_saved = true;
}

void Attempts::back_off(Job& job) {
  core_.notify(JobRetried{&job});
  if (job.is_detached && !job.is_finished()) core_.to_store(Save{pending_form(job, core_.boot)});
}

void Attempts::on(Lingers event) {
  Job* job = core_.jobs.find(event.job);
  auto* launched = job != nullptr ? job->edit<Launched>() : nullptr;
  if (launched == nullptr) return;
  launched->remark = event.text;
  if (job->owner != nullptr) core_.to_request(job->owner->id, Remark{event.job, std::move(event.text)});
}

void Attempts::on(Exited event) {
  Job* job = core_.jobs.find(event.job);
  if (job == nullptr) return core_.to_executor(Acknowledge{event.job});
  if (event.launch && event.launch != job->progress->launches()) return;
  // The store has its outcome, but only the keeper its output.
  if (job->in<Ended>() && job->run_state->is_unclaimed) job->run_state.edit().output = event.output;
  if (!job->in<Launched>()) return;
  if (job->phase == policy::Phase::ahead) return drop(*job, std::move(event.ending));
  take_figures(*job, event);
  set_state(*job, Queued());
  core_.scheduler.ended(*job, std::move(event.ending), core_.now.instant);
}

void Attempts::on(const Declined& event) {
  Job* job = core_.jobs.find(event.job);
  if (job == nullptr) return;
  if (job->in<AwaitingStreams>()) return drop(*job, event.ending);
  const auto* launched = job->in<Launched>();
  if (launched == nullptr) return;
  if (!launched->stop && event.ending) policy::forgo_granted(*job, describe(*event.ending));
  drop(*job, launched->stop ? launched->stop : event.ending);
}

void Attempts::on(const NotLaunched& event) {
  Job* job = core_.jobs.find(event.job);
  if (job != nullptr && job->in<Launched>()) take_back(*job);
}

void Attempts::on(KeeperReady event) {
  lineage_ = event.lineage;
  core_.scheduler.pools().set_launching(event.takes_launches);
  for (Exited& exited : event.ended) on(std::move(exited));
  const policy::JobSet waiting = granted_;
  std::ranges::sort(event.running);
  for (policy::Job* job : policy::JobSet(with_keeper_)) {
    reconcile(from(*job), std::ranges::binary_search(event.running, job->id()));
  }
  for (policy::Job* job : waiting) proceed(from(*job));
}

// A launch that was meant for the keeper's own lineage, and of which it knows nothing, never happened.
void Attempts::reconcile(Job& job, bool is_running) {
  const Launched& launched = *job.in<Launched>();
  if (is_running) {
    if (launched.stop) core_.to_executor(Stop{&job, *launched.stop});
  } else if (launched.lineage == lineage_ && !job.is_call_or_lease()) {
    take_back(job);
  } else {
    on(Exited{job.id(), Ending::lost("the keeper died or the machine restarted while it ran")});
  }
}

void Attempts::ring_alarms() {
  while (deadline() <= core_.now.instant) {
    drop(*core_.jobs.find(deadlines_.begin()->second),
         Ending::cancelled("its client did not answer within its timeout"));
  }
}

}  // namespace bulkhead::lifecycle
