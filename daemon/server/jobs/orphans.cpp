#include "server/jobs/orphans.hpp"

namespace bulkhead::server {

void Orphans::adopt(const JobPtr& job) {
  job->sponsor = this;
  const std::string& token = job->life().token;
  orphans_[token.empty() ? text("{}", job->record.id) : token] = {job};  // Nobody can claim one that has no token.
  timer_.set_no_later_than(clock_now() + kTimeToReconnect);
}

std::optional<Orphans::Orphan> Orphans::claim(const std::string& token) {
  auto claimed = orphans_.extract(token);
  return claimed ? std::optional(std::move(claimed.mapped())) : std::nullopt;
}

void Orphans::launch(Job& job) {
  const auto orphan = orphans_.find(job.life().token);
  if (orphan == orphans_.end()) return engine_.tell().drop(job.record.id, std::nullopt, clock_now());
  orphan->second.wants_launch = true;
}

void Orphans::finished(Job& job, const Receipt& receipt) {
  if (const auto orphan = orphans_.find(job.life().token); orphan != orphans_.end()) orphan->second.receipt = receipt;
}

// One that is still ending stays here, so that a late client gets its outcome and does not start it anew.
void Orphans::give_up() {
  std::erase_if(orphans_, [](const auto& entry) { return entry.second.job->result() != nullptr; });
  const Ending ending =
      Ending::decided(Outcome::cancelled, "cancelled: its client did not return after the daemon restarted");
  for (const auto& [token, orphan] : orphans_) {
    if (engine_.policy().find_job(orphan.job->record.id) != nullptr)
      engine_.tell().cancel(orphan.job->record.id, ending, clock_now());
  }
  if (!orphans_.empty()) timer_.set_after(kTimeToReconnect);
}

}  // namespace bulkhead::server
