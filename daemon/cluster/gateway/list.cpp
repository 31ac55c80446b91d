#include <map>

#include "cluster/gateway/jobs.hpp"

namespace bulkhead::cluster {
namespace {

using Versions = std::map<JobId, Version>;

// The queues are read first, so a job that finishes meanwhile is in the history.
Result<Versions> read_jobs(const Cluster& cluster, const std::vector<std::string>& pools, bool with_history) {
  Versions jobs;
  for (const std::string& pool : pools) {
    const Result<> read = cluster.queue(pool).for_each([&](const Order& order) -> Result<> {
      const auto stored = with_history ? std::nullopt : TRY(cluster.job(order.id).read());
      jobs[order.id] = stored.value_or(Version{0, first_state(order)});
      return {};
    });
    if (!read && !is_missing(read)) return Failure(read.error());
  }
  if (with_history) TRY(cluster.scan_jobs([&](const Version& found) { jobs[found.state.job.id].consider(found); }));
  return jobs;
}

}  // namespace

Result<std::vector<api::Job>> Jobs::gather(const api::List::In& request) {
  const bool with_history = request.all || request.outcome || request.state == JobState::finished;
  const std::vector<std::string> pools =
      request.pool ? std::vector{TRY(choose_pool(request.pool))} : TRY(patiently([&] { return cluster_.pools(); }));
  std::vector<api::Job> jobs;
  if (pools.empty()) return jobs;
  for (auto& [id, version] : TRY(patiently([&] { return read_jobs(cluster_, pools, with_history); }))) {
    if (request.pool && request.pool != version.state.job.pool) continue;
    const State state = TRY(settled(std::move(version))).state;
    api::Job job = view_of(state, wall_now());
    if ((with_history || !job.outcome) && api::passes_filters(job, request)) jobs.push_back(std::move(job));
  }
  return jobs;
}

Result<api::List::Out> Jobs::list(const api::List::In& request) {
  constexpr std::ptrdiff_t kPageSize = 500;
  if (!request.from) listing_ = TRY(gather(request));
  const auto first = std::ranges::lower_bound(listing_, request.from.value_or(0), {}, &api::Job::id);
  const auto last = first + std::min(kPageSize, listing_.end() - first);
  return api::List::Out{{first, last}, last == listing_.end() ? std::nullopt : std::optional(last->id)};
}

}  // namespace bulkhead::cluster
