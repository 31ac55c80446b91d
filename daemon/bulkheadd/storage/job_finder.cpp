#include "bulkheadd/storage/job_finder.hpp"

namespace bulkhead::server {
namespace {

using lifecycle::History;

Result<History> read_history(store::Store& store, std::vector<JobId> ids, const std::vector<std::string>& tokens) {
  History history;
  for (const std::string& token : tokens) {
    if (const auto id = TRY(store.find_token(token))) ids.push_back(history.tokens[token] = *id);
  }
  for (const JobId id : ids) {
    if (auto job = TRY(store.find(id))) history.jobs[id] = std::make_shared<const FinishedJob>(std::move(*job));
  }
  return history;
}

}  // namespace

void JobFinder::find(const std::vector<JobId>& ids, std::vector<std::string> tokens, Done done) const {
  History known;
  std::vector<JobId> missing;
  for (const JobId id : ids) {
    const lifecycle::Job* job = jobs_.find(id);
    if (job != nullptr && job->final_report()) {
      known.jobs[id] = job->final_report();
    } else if (job == nullptr || (job->is_finished() && !store_.error())) {
      missing.push_back(id);  // One that is being recorded will have been by the time of the read.
    }
  }
  if (missing.empty() && tokens.empty()) return done(std::move(known));
  store_.read<History>([missing = std::move(missing), tokens = std::move(tokens)](
                           store::Store& store) { return read_history(store, missing, tokens); },
                       [known = std::move(known), done = std::move(done)](Result<History> found) mutable {
                         if (found) found->jobs.merge(known.jobs);
                         done(found);
                       });
}

const JobRecord* JobFinder::record_of(JobId id, const History& history) const {
  if (const lifecycle::Job* job = jobs_.find(id)) return &job->record;
  const auto found = history.jobs.find(id);
  return found == history.jobs.end() ? nullptr : &found->second->record;
}

}  // namespace bulkhead::server
