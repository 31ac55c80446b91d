#include "server/handlers/recovery.hpp"

namespace bulkhead::server {
namespace {

struct KeptJob {
  Note note;
  Instant since;
};

std::map<JobId, KeptJob> kept_jobs(const keeper::Welcome& welcome) {
  std::map<JobId, KeptJob> kept;
  const auto add = [&](JobId id, const std::string& note, Instant since) {
    if (auto unpacked = store::unpack_note(note)) kept[id] = {std::move(*unpacked), since};
  };
  for (const keeper::Running& running : welcome.running) add(running.id, running.note, running.started);
  for (const keeper::Ended& ended : welcome.ended) add(ended.id, ended.note, clock_now());
  return kept;
}

JobPtr make_job(JobRecord record, const Progress& progress, std::optional<WallTime> started,
                const std::optional<Usage>& usage, Instant arrived) {
  auto job = std::make_shared<Job>();
  job->record = std::move(record);
  job->arrived = arrived;
  if (progress.launches() > 0) {
    job->life().progress = progress;
    job->life().started = started;
    job->life().usage = usage.value_or(Usage());
  }
  return job;
}

// Stored jobs come in the order of their ids, so each finds those that it comes after already restored.
class Restorer {
 public:
  Restorer(Engine& engine, const keeper::Welcome& welcome, Detached& detached, Orphans& orphans)
      : engine_(engine),
        detached_(detached),
        orphans_(orphans),
        lineage_(welcome.lineage.id),
        kept_(kept_jobs(welcome)) {}

  void run() {
    JobId highest = kept_.empty() ? 0 : kept_.rbegin()->first;
    engine_.context().archive.read_now([&](store::Store& store) -> Result<> {
      highest = std::max(highest, TRY(store.highest_id()));
      for (auto kept = kept_.begin(); kept != kept_.end();) {
        kept =
            TRY(store.find(kept->first)) ? kept_.erase(kept) : std::next(kept);  // Only its acknowledgement was lost.
      }
      return store.each_pending([this](PendingJob job, const std::vector<JobId>& after) {
        restore_kept_below(job.record.id);
        restore_stored(std::move(job), after);
      });
    });
    restore_kept_below(UINT64_MAX);
    engine_.context().ids.start(highest);
  }

 private:
  // Attached jobs, and detached ones of a store that cannot be read.
  void restore_kept_below(JobId limit) {
    for (; !kept_.empty() && kept_.begin()->first < limit; kept_.erase(kept_.begin())) {
      auto& [note, since] = kept_.begin()->second;
      const JobPtr job =
          make_job(std::move(note.record), note.progress, note.started, note.usage, since - note.progress.waited);
      job->life().lineage = lineage_;
      job->life().client = note.client;
      job->life().token = std::move(note.token);
      job->record.kind == JobKind::submit ? detached_.adopt(*job) : orphans_.adopt(job);
      engine_.restore(job, {}, since);
    }
  }

  void restore_stored(PendingJob stored, const std::vector<JobId>& after) {
    const JobId id = stored.record.id;
    const auto kept = kept_.extract(id);
    // The queue keeps its order even if the date was changed before a reboot.
    last_arrival_ = std::max(last_arrival_, detached_.arrival_of(stored));
    const JobPtr job = make_job(std::move(stored.record), stored.progress, stored.started, stored.usage, last_arrival_);
    detached_.adopt(*job);
    if (stored.lineage) {
      job->life().lineage = stored.lineage;
      return engine_.restore(job, {}, kept ? kept.mapped().since : clock_now());
    }
    const auto gone = std::ranges::find_if(after, [&](JobId earlier) { return !engine_.policy().find_job(earlier); });
    engine_.restore(job, gone == after.end() ? after : std::vector<JobId>(), std::nullopt);
    if (gone != after.end()) engine_.tell().cancel(id, Ending::skipped(*gone, std::nullopt), clock_now());
  }

  Engine& engine_;
  Detached& detached_;
  Orphans& orphans_;
  std::uint64_t lineage_;
  std::map<JobId, KeptJob> kept_;
  Instant last_arrival_ = Instant::min();
};

}  // namespace

std::set<std::string> pools_with_jobs(AsyncStore& archive, const keeper::Welcome& welcome) {
  std::set<std::string> pools;
  archive.read_now([&](store::Store& store) -> Result<> {
    pools = TRY(store.pools_with_pending_jobs());
    return {};
  });
  for (const auto& [id, kept] : kept_jobs(welcome)) pools.insert(kept.note.record.pool);
  return pools;
}

void restore_jobs(Engine& engine, const keeper::Welcome& welcome, Detached& detached, Orphans& orphans) {
  Restorer(engine, welcome, detached, orphans).run();
}

}  // namespace bulkhead::server
