// The commands that hand a job over.
#include <map>

#include "cli/client/request.hpp"
#include "cli/commands/commands.hpp"
#include "common/base/text.hpp"

namespace bulkhead::client {
namespace {

Result<std::vector<JobId>> ids_of(const Invocation& invocation, std::string_view option) {
  std::vector<JobId> ids;
  for (const std::string& word : invocation.arguments.all(option)) ids.push_back(TRY(parse_job_id(word)));
  return ids;
}

// Prints the job's id, and returns it.
template <class Method>
Result<JobId> hand_over(const Invocation& invocation, Connection& connection, typename Method::In request) {
  const auto amend = [first_sent = wall_now()](typename Method::In& again) { again.mark_as_resent(first_sent); };
  const api::Submit::Out job = TRY(connection.call<Method>(std::move(request), amend));
  for (const std::string& warning : job.warnings) complain(warning);
  TRY(invocation.wants_json() ? print_json(api::OneJob{job.id}) : print(text("{}\n", job.id)));
  return job.id;
}

Result<Bytes> read_job_input() {
  return read_input(api::kLongestCapture, "--stdin; save it, and have the job read the file");
}

using Successors = std::map<JobId, JobId>;  // From a job to its rerun.

api::Rerun::In request_for(const api::Job& job, const Successors& successors, api::Rerun::In request) {
  const auto successors_of = [&](const std::vector<JobId>& earlier) {
    std::vector<JobId> ids;
    for (const JobId id : earlier) {
      if (successors.contains(id)) ids.push_back(successors.at(id));
    }
    return ids;
  };
  request.id = job.id;
  request.after = successors_of(job.after);
  request.after_any = successors_of(job.after_any);
  request.after_failure = successors_of(job.after_failure);
  return request;
}

// Prints why each job would be refused, so that no half of a pipeline is submitted.
bool can_rerun_all(Connection& connection, const std::map<JobId, api::Job>& jobs, api::Rerun::In common) {
  common.dry_run = true;
  Successors themselves;
  bool can_all = true;
  for (const auto& [id, job] : jobs) {
    const auto reply = connection.call<api::Rerun>(request_for(job, themselves, common));
    if (!reply) break;  // The real request reports what is wrong, unless the daemon only has no dry runs.
    for (const std::string& cause : reply->warnings) complain(cause);
    can_all = can_all && reply->warnings.empty();
    themselves[id] = id;
  }
  return can_all;
}

}  // namespace

Result<int> submit(const Invocation& invocation) {
  api::Submit::In request;
  TRY(describe_job(invocation, request));
  if (request.cwd.data.empty()) return fail("the working folder has been removed, and the job could not run there");
  request.key = invocation.arguments.last("key");
  if (request.key && !is_utf8(*request.key)) return fail("--key must be UTF-8");
  request.after = TRY(ids_of(invocation, "after"));
  request.after_any = TRY(ids_of(invocation, "after-any"));
  request.after_failure = TRY(ids_of(invocation, "after-failure"));
  if (const auto file = invocation.arguments.last("output")) {
    if (file->empty()) return fail("--output needs the name of a file");
    request.output.data = *file;
  }
  request.append = invocation.arguments.has("append");
  if (request.append && request.output.data.empty()) return fail("--append needs --output FILE");
  if (invocation.arguments.has("stdin")) request.stdin = TRY(read_job_input());

  Connection connection = TRY(invocation.connect());
  TRY(hand_over<api::Submit>(invocation, connection, std::move(request)));
  return 0;
}

// Jobs that are rerun together keep their order among themselves.
Result<int> rerun(const Invocation& invocation) {
  const std::vector<JobId> ids = TRY(invocation.job_ids());
  api::Rerun::In common;
  common.force = invocation.arguments.has("force");
  common.new_stdin = invocation.arguments.has("stdin");
  if (common.new_stdin && ids.size() > 1) return fail("--stdin is for one job; rerun the others by themselves");
  if (common.new_stdin) common.stdin = TRY(read_job_input());

  Connection connection = TRY(invocation.connect());
  std::map<JobId, api::Job> jobs;
  for (const JobId id : ids) {
    jobs[id] = TRY(connection.call<api::Show>({id})).job;
    if (!jobs[id].outcome) return fail("job {} has not finished", id);
  }
  if (jobs.size() > 1 && !can_rerun_all(connection, jobs, common)) return fail("no job was submitted");
  Successors successors;
  for (const auto& [id, job] : jobs) {
    api::Rerun::In request = request_for(job, successors, common);
    describe_caller(request);
    successors[id] = TRY(hand_over<api::Rerun>(invocation, connection, std::move(request)));
  }
  return 0;
}

}  // namespace bulkhead::client
