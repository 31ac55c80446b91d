#include "cluster/gateway/jobs.hpp"

#include "common/base/text.hpp"

namespace bulkhead::cluster {

Result<std::optional<Version>> Jobs::look_up(JobId id) {
  Result<std::optional<Version>> found = cluster_.job(id).read();
  if (is_missing(found)) return std::nullopt;
  if (!found || *found) return found;
  // A queue that cannot be read matters only if no other has the job.
  for (const std::string& pool : TRY(cluster_.pools())) {
    const auto entry = cluster_.queue(pool).find(id);
    if (entry && *entry) return Version{0, first_state((*entry)->order)};
    if (!entry && !is_missing(entry)) found = Failure(entry.error());
  }
  return found;
}

// A job may leave its queue between two looks, and a new leader may be behind for a moment.
Result<Version> Jobs::find(JobId id) {
  for (const Duration pause : {0ms, 10ms, 200ms}) {
    std::this_thread::sleep_for(pause);
    const std::optional<Version> found = TRY(patiently([&] { return look_up(id); }, deadline_));
    if (found) return settled(*found);
  }
  return Failure(Error{text("there is no job {} on the cluster, or it has left the history", id), ESRCH});
}

// No bridge looks at a job before it has a slot for it, so whoever finds one that should have ended ends it.
Result<Version> Jobs::settled(Version version, const std::optional<std::string>& cancelled_by) {
  const auto change = [&](State& state) {
    const bool cancels = cancelled_by && !state.cancelled_by && !is_finished(state);
    if (cancels) state.cancelled_by = cancelled_by;
    return settle(state, wall_now()) || cancels;
  };
  if (State trial = version.state; !change(trial)) return version;
  const JobId id = version.state.job.id;
  version = TRY(patiently([&] { return cluster_.job(id).update(version, change); }, deadline_));
  if (!is_finished(version.state)) return version;
  cluster_.announce(id);
  // If this fails, a bridge drops the order when it comes to it.
  const Queue queue = cluster_.queue(version.state.job.pool);
  if (const auto entry = queue.find(id).value_or(std::nullopt))
    static_cast<void>(queue.stream().remove(entry->sequence));
  return version;
}

Result<api::JobReply> Jobs::show(api::OneJob request) {
  const Version version = TRY(find(request.id));
  return api::JobReply{view_of(version.state, wall_now())};
}

Result<api::OneJob> Jobs::latest(api::Nothing /*request*/) {
  const std::optional<JobId> id = TRY(patiently([&] { return cluster_.latest(user_); }));
  if (!id) return fail("you have submitted no job that is still in the cluster's history; name one");
  return api::OneJob{*id};
}

Result<api::JobsReply> Jobs::wait(const api::WaitAll::In& request) {
  constexpr Duration kLookPeriod = 1s;
  api::JobsReply reply;
  for (const JobId id : request.ids) reply.jobs.push_back(TRY(show({id})).job);
  for (api::Job& job : reply.jobs) {
    if (job.outcome) continue;
    Subscription news = TRY(cluster_.await_news(job.id));
    for (job = TRY(show({job.id})).job; !job.outcome; job = TRY(show({job.id})).job) {
      if (clock_now() >= deadline_) {
        return Failure(Error{text("gave up waiting for job {}, which goes on", job.id), -exit_status::kTimedOut});
      }
      // A server that has lost its latest writes may have lost the outcome, which the job's host can tell again.
      if (job.host && job.host_is_silent) cluster_.nudge(*job.host, job.id);
      news.next(std::min(kLookPeriod, deadline_ - clock_now()));
    }
  }
  return reply;
}

Result<api::JobReply> Jobs::cancel(api::OneJob request) {
  const Version version = TRY(settled(TRY(find(request.id)), user_));
  if (const auto& host = version.state.job.host) cluster_.nudge(*host, request.id);
  return api::JobReply{view_of(version.state, wall_now())};
}

// The newest go first, so that no slot comes free for a job that is about to be cancelled.
Result<api::CancelAll::Out> Jobs::cancel_all(const api::OnePool& request) {
  api::List::In filter{.pool = request.pool};
  if (uid_ != 0) filter.user = user_;
  const std::vector<api::Job> jobs = TRY(gather(filter));
  for (auto job = jobs.rbegin(); job != jobs.rend(); ++job) TRY(cancel({job->id}));
  return api::CancelAll::Out{jobs.size()};
}

}  // namespace bulkhead::cluster
