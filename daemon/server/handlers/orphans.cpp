#include "server/handlers/orphans.hpp"

#include "os/procfs.hpp"

namespace bulkhead::server {

namespace {

// As after Ctrl-Z. It cannot return before it is continued.
bool has_a_stopped_client(Job& job) {
  const auto client = job.life().token.empty() ? std::nullopt : os::status_of(job.life().client);
  return client && client->state == 'T' && os::user_of(client->pid) == job.record.user;
}

}  // namespace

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
  std::erase_if(orphans_, [](const auto& entry) {
    return entry.second.job->result() != nullptr && !has_a_stopped_client(*entry.second.job);
  });
  const Ending ending =
      Ending::decided(Outcome::cancelled, "cancelled: its client did not return after the daemon restarted");
  for (const auto& [token, orphan] : orphans_) {
    const JobId id = orphan.job->record.id;
    if (engine_.policy().find_job(id) == nullptr || has_a_stopped_client(*orphan.job)) continue;
    engine_.tell().cancel(id, ending, clock_now());
  }
  if (!orphans_.empty()) timer_.set_after(kTimeToReconnect);
}

}  // namespace bulkhead::server
