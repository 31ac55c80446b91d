#include "core/lifecycle/job_table.hpp"

namespace bulkhead::lifecycle {
namespace {

constexpr std::size_t kBytesOfAnOrdering = 112;  // An id, and a node in each of two sets.

template <class Index, class Key>
Job* job_in(const Index& index, const Key& key) {
  const auto found = index.find(key);
  return found == index.end() ? nullptr : found->second;
}

// Of two jobs with one name, the first has it.
template <class Index, class Key>
void erase_from(Index& index, const Key& key, const Job& job) {
  if (job_in(index, key) == &job) index.erase(key);
}

}  // namespace

JobTable::~JobTable() {
  sweep();
  for (Job* job : jobs_) discard(*job);
}

// Each request brings its own copies, and a long queue mostly comes from a few loops.
void JobTable::share_with_earlier(JobRecord& record) {
  Common& common = common_[{record.user, record.pool}];
  const auto share = [](auto& own, auto& earlier) {
    if (own == earlier) {
      own = earlier;
    } else {
      earlier = own;
    }
  };
  share(record.pool, common.pool);
  share(record.user_name, common.user_name);
  if (record.terms->after.empty()) share(record.terms, common.terms);
}

void JobTable::add(Job& job) {
  if (job.is_detached) share_with_earlier(job.record);
  const JobRecord& record = job.record;
  if (!job.run_state->token.empty()) by_token_.try_emplace(job.run_state->token, &job);
  if (!record.links->key.empty()) by_key_.try_emplace({record.user, record.links->key}, &job);
  if (!record.terms->after.empty()) orderings_[record.user] += record.terms->after.size();
  jobs_.insert(&job);
}

void JobTable::sweep() {
  for (Job* job : removed_) discard(*job);
  removed_.clear();
}

void JobTable::release_key(const Job& job) {
  if (!job.record.links->key.empty())
    erase_from(by_key_, std::pair<Uid, std::string_view>(job.record.user, job.record.links->key), job);
}

void JobTable::remove(Job& job) {
  const JobRecord& record = job.record;
  if (!job.run_state->token.empty()) erase_from(by_token_, job.run_state->token, job);
  if (!record.terms->after.empty()) orderings_[record.user] -= record.terms->after.size();
  removed_.push_back(jobs_.take(job.id()));
}

const Job* JobTable::find(JobId id) const {
  const auto found = jobs_.lower_bound(id);
  return found != jobs_.end() && (*found)->id() == id ? *found : nullptr;
}

std::optional<JobId> JobTable::find_by_token(std::string_view token) const {
  const Job* job = token.empty() ? nullptr : job_in(by_token_, token);
  return job != nullptr ? std::optional(job->id()) : std::nullopt;
}

Job* JobTable::find_by_key(Uid user, std::string_view key) { return job_in(by_key_, std::pair(user, key)); }

bool JobTable::has_unclaimed(std::string_view token_prefix) const {
  const auto next = unclaimed_.lower_bound({token_prefix, 0});
  return next != unclaimed_.end() && next->first.first.starts_with(token_prefix);
}

void JobTable::set_unclaimed(Job& job, bool is_unclaimed) {
  job.run_state.edit().is_unclaimed = is_unclaimed;
  const std::pair<std::string_view, JobId> key(job.run_state->token, job.id());
  if (is_unclaimed) {
    unclaimed_.emplace(key, &job);
  } else {
    unclaimed_.erase(key);
  }
}

std::vector<Job*> JobTable::unclaimed() const {
  std::vector<Job*> jobs;
  for (const auto& [key, job] : unclaimed_) jobs.push_back(job);
  return jobs;
}

const policy::JobSet* JobTable::pending_of(RequestId request) const {
  const auto found = pending_.find(request);
  return found == pending_.end() ? nullptr : found->second;
}

std::size_t JobTable::bytes_of(Uid user) const {
  const auto found = orderings_.find(user);
  return found == orderings_.end() ? 0 : found->second * kBytesOfAnOrdering;
}

}  // namespace bulkhead::lifecycle
