#include "bulkheadd/storage/restore.hpp"

namespace bulkhead::server {

std::set<std::string> pools_with_jobs(AsyncStore& store, const KeptJobs& kept) {
  std::set<std::string> pools;
  store.read_now([&](store::Store& opened) -> Result<> {
    pools = TRY(opened.pools_with_pending_jobs());
    return {};
  });
  for (const auto& [id, job] : kept) pools.insert(job.note.record.pool);
  return pools;
}

JobId restore_jobs(AsyncStore& store, KeptJobs kept, Inbox& inbox) {
  JobId highest = kept.empty() ? 0 : kept.rbegin()->first;
  store.read_now([&](store::Store& opened) -> Result<> {
    highest = std::max(highest, TRY(opened.highest_id()));
    for (auto& [id, job] : kept) {
      if (auto recorded = TRY(opened.find(id)))
        job.recorded = std::make_shared<const FinishedJob>(std::move(*recorded));
    }
    return {};
  });
  inbox.tell(lifecycle::RestoreKept{std::move(kept)});
  store.read_now([&](store::Store& opened) {
    return opened.each_pending([&](PendingJob&& job, std::vector<JobId> after) {
      inbox.tell(lifecycle::RestoreStored{std::move(job), std::move(after)});
    });
  });
  return highest;
}

}  // namespace bulkhead::server
