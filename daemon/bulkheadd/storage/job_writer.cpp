#include "bulkheadd/storage/job_writer.hpp"

namespace bulkhead::server {
namespace {

using Urgency = AsyncStore::Urgency;

Urgency urgency_of(const lifecycle::Record& record) {
  switch (record.urgency) {
    case lifecycle::Record::Urgency::lazy: return Urgency::lazy;
    case lifecycle::Record::Urgency::now: return Urgency::now;
    case lifecycle::Record::Urgency::insistent: break;
  }
  return Urgency::insistent;
}

}  // namespace

void JobWriter::carry_out(lifecycle::StoreEffect& effect) {
  std::visit([this](auto& one) { write(std::move(one)); }, effect);
}

void JobWriter::write(lifecycle::Insert insert) {
  const JobId id = insert.job.record.id;
  store_.write(
      Urgency::now,
      [row = std::move(insert)](store::Store& store) {
        return store.insert(row.job, row.token, *row.launch, row.after);
      },
      [this, id](const Result<>& stored) {
        inbox_.tell(lifecycle::Inserted{id, stored ? std::nullopt : std::optional(stored.error().message)});
      });
}

void JobWriter::write(lifecycle::CommitStart commit) {
  const JobId id = commit.job.record.id;
  const auto launch = std::make_shared<std::optional<Program>>();
  store_.write(
      Urgency::now,
      [launch, job = std::move(commit.job)](store::Store& store) -> Result<> {
        *launch = TRY(store.launch_of(job.record.id));
        return store.update(job);
      },
      [this, id, launch](const Result<>& committed) {
        lifecycle::StartCommitted event{id, committed.has_value()};
        if (*launch) event.launch = {launch, &**launch};
        inbox_.tell(std::move(event));
      });
}

void JobWriter::write(lifecycle::Save save) {
  const JobId id = save.job.record.id;
  const bool has_stop = save.job.stop.has_value();
  AsyncStore::Work update = [job = std::move(save.job)](store::Store& store) { return store.update(job); };
  if (!has_stop) return store_.write(Urgency::now, std::move(update));
  store_.write(Urgency::insistent, std::move(update),
               [this, id](const Result<>&) { inbox_.tell(lifecycle::StopSaved{id}); });
}

void JobWriter::write(lifecycle::Record record) {
  const JobId id = record.report->record.id;
  const Urgency urgency = urgency_of(record);
  store_.write(
      urgency, [row = std::move(record)](store::Store& store) { return store.finish(*row.report, row.token); },
      [this, id](const Result<>& recorded) {
        inbox_.tell(lifecycle::Recorded{id, recorded.has_value()});
      });
}

void JobWriter::write(lifecycle::Sync sync) {
  store_.after_writes([this, sync] { flush_keeper_([this, sync] { inbox_.tell(lifecycle::Synced{sync.request}); }); });
}

}  // namespace bulkhead::server
