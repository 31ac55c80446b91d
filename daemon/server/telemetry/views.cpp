#include "server/telemetry/views.hpp"

#include <unistd.h>

#include "base/text.hpp"
#include "base/units.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kMostDescribedHolders = 16;
constexpr std::size_t kMostHoldersInMessage = 8;

void add_result(api::Job& view, const Job& job, const JobResult& result, bool in_full) {
  view.state = JobState::finished;
  view.attempts = result.attempts;
  view.outcome = result.ending.outcome;
  view.exit_code = result.answer().status;
  view.signal = result.answer().signal;
  if (in_full) view.reason = reason_for(result);
  if (in_full) view.note = note_for(result);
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
}

void add_progress(api::Job& view, const Job& job, const policy::Job& scheduled) {
  const Instant now = clock_now();
  view.state = scheduled.started() ? JobState::running : JobState::queued;
  view.attempts = scheduled.attempts;
  view.degraded = scheduled.phase == policy::Phase::fallback;
  view.wait_seconds = scheduled.attempts > 0 || scheduled.started() ? scheduled.waited : now - scheduled.arrived;
  if (job.life_if_any) view.started_at = job.life_if_any->started;
  if (scheduled.started()) view.run_seconds = now - scheduled.since;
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

Sight sight_of(const Caller& caller) {
  return [&caller](const JobRecord& job) { return caller.owns(job); };
}

std::optional<std::string> reason_for(const JobResult& result) {
  if (!result.fallback) return result.ending.reason.empty() ? std::nullopt : std::optional(result.ending.reason);
  const std::string& trouble = result.fallback->reason;
  return text("{}; {}", describe(result.ending),
              trouble.empty() ? "the fallback answered" : "then its fallback: " + trouble);
}

std::optional<std::string> note_for(const JobResult& result) {
  std::vector<std::string> remarks;
  if (result.usage.output_failure) remarks.push_back(*result.usage.output_failure);
  if (result.usage.leftovers) remarks.push_back(result.usage.leftovers->description);
  return remarks.empty() ? std::nullopt : std::optional(join(remarks, "; "));
}

std::string describe_end(const Job& job, bool in_full) {
  const JobResult& result = *job.result();
  const Outcome outcome = result.ending.outcome;
  const bool may_quote = outcome == Outcome::not_started || outcome == Outcome::failed || result.fallback;
  const std::string plain = outcome == Outcome::succeeded ? "succeeded" : describe(result.ending);
  const auto reason = reason_for(result);
  const std::string how =
      reason && may_quote && !in_full ? text("ended as {}", name_of(outcome)) : reason.value_or(plain);
  std::string line = text("job {}: {}", job.record.id, how);
  if (result.attempts > 1) line += text(" (attempt {})", result.attempts);
  if (const auto note = note_for(result); note && in_full) line += "; " + *note;
  if (result.usage.leftovers && !in_full) line += "; " + count_of(result.usage.leftovers->count, "leftover") + " ended";
  return line;
}

api::Job view_of(const Engine& engine, const Job& job, bool in_full) {
  const JobRecord& record = job.record;
  api::Job view{.id = record.id,
                .pool = record.pool,
                .kind = record.kind,
                .user = record.user_name,
                .priority = record.terms.priority,
                .after = record.terms.after,
                .submitted_at = record.submitted};
  if (in_full) view.command = record.command;
  if (in_full && !record.key.empty()) view.key = record.key;
  if (record.batch != 0) view.batch = record.batch;
  if (record.parent != 0) view.parent = record.parent;
  if (const JobResult* result = job.result()) {
    add_result(view, job, *result, in_full);
  } else if (const policy::Job* scheduled = engine.policy().find_job(record.id)) {
    add_progress(view, job, *scheduled);
  }
  return view;
}

std::vector<api::Holder> view_of_holders(const Engine& engine, const std::vector<JobId>& ids, const Sight& sight) {
  const Instant now = clock_now();
  std::vector<api::Holder> holders;
  for (const JobId id : ids) {
    const JobPtr job = engine.find(id);
    const policy::Job* scheduled = engine.policy().find_job(id);
    if (!job || scheduled == nullptr) continue;
    holders.push_back({id, job->record.pool, job->record.user_name, now - scheduled->since,
                       policy::activity_of(*scheduled, now),
                       sight(job->record) ? std::optional(job->record.command) : std::nullopt});
    if (holders.size() == kMostDescribedHolders) break;
  }
  return holders;
}

api::Alert view_of(const Engine& engine, const Alert& alert, const Sight& sight) {
  api::Alert view{.kind = alert.kind,
                  .pool = alert.pool,
                  .since = wall_time_of(alert.since),
                  .cause = alert.cause,
                  .holders = alert.holders,
                  .jobs = view_of_holders(engine, alert.holders, sight),
                  .next_step = alert.next_step};
  if (alert.kind == AlertKind::worker && !sight({.user = ::geteuid()})) {  // It quotes their command and their stderr.
    view.cause = "its workers cannot start";
    view.next_step = "tell root, who sees why";
  }
  view.message = alert.pool.empty() ? view.cause : text("pool '{}': {}{}", alert.pool, view.cause, name_holders(view));
  return view;
}

}  // namespace bulkhead::server
