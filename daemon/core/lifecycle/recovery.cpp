#include "core/lifecycle/recovery.hpp"

namespace bulkhead::lifecycle {
namespace {

// For a launch that the keeper has, whose lineage then does not matter.
constexpr LineageId kAnyLineage = 0;

template <class Saved>
Job& make_job(JobTable& jobs, Saved& saved, Instant arrived) {
  Job& job = jobs.make();
  job.record = std::move(saved.record);
  job.is_detached = job.record.kind == JobKind::submit;
  job.arrived = arrived;
  if (saved.progress.launches() == 0) return job;
  job.progress.edit() = std::move(saved.progress);
  job.run_state.edit() = {.was_with_keeper = true, .started = saved.started, .usage = saved.usage.value_or(Usage())};
  return job;
}

}  // namespace

// Jobs come in the order of their ids, so each finds those that it comes after already restored.
void Recovery::on(RestoreStored event) {
  PendingJob& stored = event.job;
  restore_kept_below(stored.record.id);
  const auto kept = kept_.extract(stored.record.id);
  const Instant now = core_.now.instant;
  // The queue keeps its order even if the date was changed before a reboot.
  const Instant arrived = stored.boot == core_.boot ? stored.arrived : core_.now.instant_of(stored.record.submitted);
  last_arrival_ = std::max(last_arrival_, arrived);
  Job& job = make_job(core_.jobs, stored, last_arrival_);
  core_.jobs.add(job);

  if (stored.lineage || job.progress->in_fallback) {
    core_.scheduler.restore(job, {}, kept ? kept.mapped().since : now, now);
    job.is_unwanted = stored.stop.has_value();
    if (stored.stop) job.run_state.edit().is_stop_saved = true;
    if (!stored.lineage) return attempts_.set_state(job, Granted());
    return attempts_.set_state(job, Launched{stored.lineage, std::move(stored.stop)});
  }

  std::vector<policy::Job*> after;
  std::optional<Ending> skip;
  std::ranges::sort(event.after);
  for (const JobId id : job.record.terms->after) {
    const bool has_succeeded = !std::ranges::binary_search(event.after, id);
    Job* earlier = has_succeeded ? nullptr : core_.jobs.find(id);
    if (earlier != nullptr && !earlier->is_finished()) {
      after.push_back(earlier);
    } else if (!skip && !job.record.terms->starts_after(id, has_succeeded)) {
      skip = Ending::skipped(id, has_succeeded ? std::optional(Outcome::succeeded) : std::nullopt);
    }
  }
  core_.scheduler.restore(job, after, std::nullopt, now);
  if (skip) core_.scheduler.cancel(job, *skip, now);
}

void Recovery::complete() { restore_kept_below(UINT64_MAX); }

void Recovery::restore_kept_below(JobId limit) {
  while (!kept_.empty() && kept_.begin()->first < limit) restore_kept(std::move(kept_.extract(kept_.begin()).mapped()));
}

// An attached job, or a detached one of a store that cannot be read.
void Recovery::restore_kept(KeptJob kept) {
  Note& note = kept.note;
  const bool is_attached = note.record.kind != JobKind::submit;
  if (kept.recorded && (!is_attached || note.token.empty())) return;  // Only its acknowledgement was lost.

  Job& job = make_job(core_.jobs, note, kept.since - note.progress.waited);
  job.run_state.edit().client = note.client;
  job.run_state.edit().token = std::move(note.token);
  core_.jobs.add(job);
  if (is_attached) await_client(job);
  if (kept.recorded) {
    job.phase = policy::Phase::finished;
    return attempts_.set_state(job, Ended{kept.recorded, Ended::Recording::done, true});
  }
  core_.scheduler.restore(job, {}, kept.since, core_.now.instant);
  attempts_.set_state(job, Launched{kAnyLineage});
}

void Recovery::on(const RestoreLease& event) {
  const SavedLease& lease = event.lease;
  if (core_.scheduler.pools().find(lease.pool) == nullptr) return core_.to_executor(ForgetLease{lease.id});
  const WallTime started = core_.now.wall - (core_.now.instant - lease.since);
  Job& job = core_.jobs.make();
  job.executor = Executor::caller;
  job.record = {.id = lease.id,
                .kind = JobKind::lease,
                .user = lease.user,
                .pool = lease.pool,
                .command = describe_lease(lease.client),
                .user_name = lease.user_name,
                .terms = Terms{.claim = SharedClaim({.slots = lease.slots})},
                .submitted = started};
  job.arrived = lease.since;
  job.progress.edit() = {.attempts = 1, .root = true, .holding = {.slots = lease.slots}};
  job.run_state.edit() = {.client = lease.client, .started = started};
  core_.jobs.add(job);
  await_client(job);
  core_.scheduler.restore(job, {}, lease.since, core_.now.instant);
  attempts_.set_state(job, Held());
}

void Recovery::await_client(Job& job) {
  core_.jobs.set_unclaimed(job, true);
  claim_by_ = core_.now.instant + kTimeToReconnect;
}

void Recovery::ring_alarm() {
  if (core_.now.instant < claim_by_) return;
  const std::vector<Job*> unclaimed = core_.jobs.unclaimed();
  for (const Job* job : unclaimed) core_.to_executor(Unclaimed{job});
  claim_by_ = unclaimed.empty() ? kNever : core_.now.instant + kTimeToReconnect;
}

// A build has stopped with its client, which counts its tokens when it is continued.
void Recovery::on(const ClientIsStopped& event) {
  Job* job = core_.jobs.find(event.job);
  if (job == nullptr || job->phase != policy::Phase::running) return;
  job->pool->set_stopped(*job, true);
  if (job->claim().jobserver) job->pool->set_tokens(*job, 0);
}

void Recovery::on(const Disclaim& event) {
  Job* job = core_.jobs.find(event.job);
  if (job == nullptr || !job->run_state->is_unclaimed) return;
  core_.jobs.set_unclaimed(*job, false);
  if (job->is_finished()) return outcomes_.carry_on(*job);
  core_.scheduler.cancel(*job, Ending::cancelled("its client did not return after the daemon restarted"),
                         core_.now.instant);
}

}  // namespace bulkhead::lifecycle
