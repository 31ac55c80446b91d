#include "core/lifecycle/saved_forms.hpp"

namespace bulkhead::lifecycle {
namespace {

std::optional<Usage> earlier_usage(const Job& job) {
  return job.progress->previous ? std::optional(job.life->usage) : std::nullopt;
}

}  // namespace

PendingJob pending_form(const Job& job, std::uint64_t boot) {
  PendingJob pending{.record = job.record,
                     .progress = *job.progress,
                     .started = job.life->started,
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
  const Life& life = *job.life;
  return {job.record, *job.progress, life.started, life.token, life.client, earlier_usage(job)};
}

SavedLease saved_lease(const Job& job) {
  const JobRecord& record = job.record;
  return {record.id,   record.user, record.user_name,           job.life->client,
          record.pool, job.since,   job.progress->holding.slots};
}

}  // namespace bulkhead::lifecycle
