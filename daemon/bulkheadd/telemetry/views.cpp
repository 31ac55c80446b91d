#include "bulkheadd/telemetry/views.hpp"

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "core/policy/pool.hpp"
#include "core/wording/results.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kMostHoldersInMessage = 8;

api::Job view_of_record(const JobRecord& record, const wording::Reader& reader) {
  const auto earlier = [&](Condition condition) {
    const std::span<const JobId> ids = record.terms->earlier_jobs(condition);
    return std::vector(ids.begin(), ids.end());
  };
  api::Job view{.id = record.id,
                .pool = record.pool,
                .kind = record.kind,
                .user = record.user_name,
                .uid = record.user,
                .priority = record.terms->priority,
                .after = earlier(Condition::success),
                .after_any = earlier(Condition::any),
                .after_failure = earlier(Condition::failure),
                .submitted_at = record.submitted,
                .slots = record.terms->claim->slots};
  if (record.terms->claim->memory > 0) view.claimed_memory_bytes = record.terms->claim->memory;
  for (const JobClaim::Use& use : record.terms->claim->uses) view.use.push_back({use.resource, use.count, {}});
  if (record.links->batch != 0) view.batch = record.links->batch;
  if (record.links->parent != 0) view.parent = record.links->parent;
  if (!reader.sees_all_of(record)) return view;
  view.command = record.command;
  if (!record.links->key.empty()) view.key = record.links->key;
  return view;
}

std::string name_holders(const api::Alert& alert) {
  std::vector<std::string> named;
  for (const api::Holder& holder : alert.jobs) {
    if (named.size() == kMostHoldersInMessage) break;
    named.push_back(text("job {} ({}, {}{})", holder.id, holder.user, format_duration(holder.age_seconds),
                         holder.activity == Activity::unknown ? "" : text(", {}", name_of(holder.activity))));
  }
  if (alert.holders.size() > named.size()) named.push_back(text("and {} more", alert.holders.size() - named.size()));
  return named.empty() ? "" : "; slots are held by " + join(named, ", ");
}

}  // namespace

lifecycle::Report shown_report(const lifecycle::Job& job) {
  const auto* ended = job.in<lifecycle::Ended>();
  return ended != nullptr && !job.is_detached ? ended->report : job.final_report();
}

api::Job view_of(const FinishedJob& job, const wording::Reader& reader) {
  const JobResult& result = job.result;
  api::Job view = view_of_record(job.record, reader);
  view.state = JobState::finished;
  view.attempts = result.attempts;
  view.outcome = result.ending.outcome;
  view.exit_code = result.answer().status;
  view.signal = result.answer().signal;
  if (reader.sees_all_of(job.record)) {
    view.reason = wording::reason_for(result);
    view.note = wording::note_for(result);
  }
  view.leftovers = result.usage.leftovers.value_or(Leftovers()).count;
  view.degraded = result.fallback.has_value();
  view.started_at = result.started;
  view.finished_at = result.finished;
  view.wait_seconds = result.waited;
  view.run_seconds = result.ran;
  view.cpu_seconds = result.usage.cpu;
  view.peak_memory_bytes = result.usage.peak_memory;
  if (job.record.logged && result.answer().outcome != Outcome::lost) {
    view.output_bytes = result.usage.output_bytes;
    view.output_dropped_bytes = result.usage.output_dropped;
  }
  return view;
}

api::Job view_of(const lifecycle::Job& job, const wording::Reader& reader) {
  if (const lifecycle::Report report = shown_report(job)) return view_of(*report, reader);
  const Instant now = clock_now();
  const Progress& progress = *job.progress;
  // One that has ended is shown as it last was, until its outcome is final.
  const bool is_running = job.is_finished() ? progress.launches() > 0 : job.is_started();
  api::Job view = view_of_record(job.record, reader);
  view.state = is_running ? JobState::running : JobState::queued;
  if (job.phase == policy::Phase::ahead) return view;
  view.attempts = progress.attempts;
  view.degraded = progress.in_fallback;
  view.stopped = job.is_stopped;
  const auto* launched = job.in<lifecycle::Launched>();
  if (launched != nullptr && !launched->remark.empty() && reader.sees_all_of(job.record)) view.note = launched->remark;
  view.wait_seconds = progress.launches() > 0 ? progress.waited : now - job.arrived;
  view.started_at = job.run_state->started;
  if (is_running) view.run_seconds = now - job.since;
  if (job.phase == policy::Phase::running) view.slots = job.slots_held();
  for (const ResourceItem& item : progress.holding.items) {
    std::ranges::find(view.use, item.resource, &api::Use::resource)->items.push_back(item.name);
  }
  return view;
}

std::vector<api::Holder> view_of_holders(std::span<const policy::Job* const> jobs, const wording::Reader& reader) {
  const Instant now = clock_now();
  std::vector<api::Holder> holders;
  for (const policy::Job* job : jobs.first(std::min(jobs.size(), kMostDescribedHolders))) {
    const JobRecord& record = job->record;
    holders.push_back({record.id, record.pool, record.user_name, now - job->since, job->pool->activity_of(*job, now),
                       reader.sees_all_of(record) ? std::optional<std::string>(record.command) : std::nullopt});
  }
  return holders;
}

api::Alert view_of(const Alert& alert, const lifecycle::JobTable& jobs, const wording::Reader& reader) {
  std::vector<const policy::Job*> holders;
  for (auto id = alert.holders.begin(); id != alert.holders.end() && holders.size() < kMostDescribedHolders; ++id) {
    const lifecycle::Job* job = jobs.find(*id);
    if (job != nullptr && !job->is_finished()) holders.push_back(job);
  }
  const bool is_private = alert.finding.public_cause && !reader.is_privileged;
  api::Alert view{.kind = alert.kind,
                  .pool = alert.pool,
                  .since = wall_time_of(alert.since),
                  .cause = is_private ? *alert.finding.public_cause : alert.finding.cause,
                  .holders = alert.holders,
                  .jobs = view_of_holders(holders, reader),
                  .next_step = is_private ? "tell root, who sees why" : alert.finding.next_step};
  view.message = alert.pool.empty() ? view.cause : text("pool '{}': {}{}", alert.pool, view.cause, name_holders(view));
  return view;
}

}  // namespace bulkhead::server
