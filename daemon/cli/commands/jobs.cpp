// The commands that act on jobs that exist.
#include "cli/commands/commands.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::client {
namespace {

// Cancels some of the jobs, from the first on. An error is that of the first.
Result<std::vector<api::Job>> cancel_some(Connection& connection, std::span<const JobId> ids) {
  if (ids.size() > 1) {
    const auto some = ids.first(std::min(ids.size(), api::CancelMany::kMost));
    auto reply = connection.call<api::CancelMany>({{some.begin(), some.end()}});
    if (reply && !reply->jobs.empty()) return std::move(reply->jobs);
    if (!reply && reply.error().number >= 0) return Failure(reply.error());
  }
  return std::vector{TRY(connection.call<api::Cancel>({ids.front()})).job};
}

}  // namespace

Result<int> wait(const Invocation& invocation) {
  const std::vector<JobId> ids = TRY(invocation.job_ids());
  const std::optional<Duration> timeout = TRY(invocation.duration("timeout"));
  const auto set_timeout = [timeout, start = clock_now()](api::WaitAll::In& request) {
    if (timeout) request.timeout = std::max(*timeout - (clock_now() - start), 0us);
  };

  Connection connection = TRY(invocation.connect());
  if (timeout) connection.give_up_at(clock_now() + *timeout);
  const auto before_resend = [&](api::WaitAll::In& request) {
    set_timeout(request);
    invocation.join_pipeline(connection);
  };
  std::vector<api::Job> jobs;
  for (std::span<const JobId> rest = ids; !rest.empty(); rest = rest.subspan(std::min(rest.size(), api::kMostIds))) {
    const auto some = rest.first(std::min(rest.size(), api::kMostIds));
    api::WaitAll::In request{.ids = {some.begin(), some.end()}};
    set_timeout(request);
    std::ranges::move(TRY(connection.call<api::WaitAll>(request, before_resend)).jobs, std::back_inserter(jobs));
  }

  if (invocation.wants_json()) TRY(jobs.size() == 1 ? print_json(jobs.front()) : print_json(jobs));
  int status = 0;
  for (const api::Job& job : jobs) {
    explain_status(job);
    if (jobs.size() == 1) return job.exit_code.value_or(exit_status::kOwnError);
    if (job.exit_code == 0) continue;
    if (!job.reason) complain(text("job {}: exited with status {}", job.id, job.exit_code.value_or(0)));
    status = exit_status::kSomeFailed;
  }
  return status;
}

Result<int> priority(const Invocation& invocation) {
  const std::span<char*> words = invocation.arguments.operands();
  const JobId id = TRY(parse_job_id(words[0]));
  const auto priority = parse_integer<int>(trim(words[1]));
  if (!priority) return fail("the priority {} is not a whole number", in_quotes(words[1]));
  const api::JobReply reply = TRY(TRY(invocation.connect()).call<api::SetPriority>({id, *priority}));
  if (invocation.wants_json()) TRY(print_json(reply.job));
  return 0;
}

Result<int> cancel(const Invocation& invocation) {
  const std::vector<JobId> ids = TRY(invocation.job_ids());
  const auto pool = invocation.arguments.last("pool");
  if (pool.has_value() != ids.empty()) return fail("name the jobs to cancel, or a pool with -p, but not both");
  Connection connection = TRY(invocation.connect());
  if (pool) {
    const api::CancelAll::Out reply = TRY(connection.call<api::CancelAll>({*pool}));
    TRY(invocation.wants_json() ? print_json(reply) : print(text("cancelled {}\n", count_of(reply.jobs, "job"))));
    return 0;
  }
  std::vector<api::Job> jobs;
  for (std::span<const JobId> rest = ids; !rest.empty();) {
    auto cancelled = cancel_some(connection, rest);
    if (!cancelled && cancelled.error().number >= 0) return Failure(cancelled.error());  // Not this job's fault.
    rest = rest.subspan(cancelled ? cancelled->size() : 1);
    if (!cancelled) {
      complain(cancelled.error().message);
      continue;
    }
    for (api::Job& job : *cancelled) {
      if (job.outcome && job.outcome != Outcome::cancelled)
        complain(text("job {} had already finished: {}", job.id, name_of(*job.outcome)));
      jobs.push_back(std::move(job));
    }
  }
  if (invocation.wants_json()) TRY(print_json(jobs));
  return jobs.size() == ids.size() ? 0 : exit_status::kOwnError;
}

}  // namespace bulkhead::client
