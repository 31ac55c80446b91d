#include "core/lifecycle/saved_forms.hpp"

namespace bulkhead::lifecycle {
namespace {

std::optional<Usage> earlier_usage(const Job& job) {
  return job.progress->previous ? std::optional(job.run_state->usage) : std::nullopt;
}

}  // namespace

PendingJob pending_form(const Job& job, std::uint64_t boot) {
  PendingJob pending{.record = job.record,
                     .progress = *job.progress,
                     .started = job.run_state->started,
                     .boot = boot,
                     .arrived = job.arrived,
                     .usage = earlier_usage(job)};
  if (const auto* committing = job.in<Committing>()) pending.lineage = committing->lineage;
  if (const auto* launched = job.in<Launched>()) {
    pending.lineage = launched->lineage;
    pending.stop = launched->stop;
  }
  return pending;
}

Note note_on(const Job& job) {
  const RunState& run_state = *job.run_state;
  return {job.record, *job.progress, run_state.started, run_state.token, run_state.client, earlier_usage(job)};
}

SavedLease saved_lease(const Job& job) {
  const JobRecord& record = job.record;
  return {record.id,   record.user, record.user_name,           job.run_state->client,
          record.pool, job.since,   job.progress->holding.slots};
}

}  // namespace bulkhead::lifecycle
