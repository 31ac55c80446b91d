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

template <class Method>
Result<JobId> hand_over(Connection& connection, typename Method::In request) {
  const auto amend = [first_sent = wall_now()](typename Method::In& again) { again.mark_as_resent(first_sent); };
  const auto job = TRY(connection.call<Method>(std::move(request), amend));
  for (const std::string& warning : job.warnings) complain(warning);
  return job.id;
}

Result<> print_id(const Invocation& invocation, JobId id) {
  return invocation.wants_json() ? print_json(api::OneJob{id}) : print(text("{}\n", id));
}

Result<Bytes> read_job_input() {
  return read_input(api::kLongestCapture, "--stdin; save it, and have the job read the file");
}

constexpr std::array kLists{&api::Prerequisites::after, &api::Prerequisites::after_any,
                            &api::Prerequisites::after_failure};

// One of the jobs that `rerun` names.
struct NamedJob {
  JobId first_run = 0;
  api::Prerequisites earlier;   // The first runs of the named jobs that it comes after.
  std::vector<JobId> together;  // The same in one list, if the daemon knows of first runs.
  JobId rerun = 0;
};

using NamedJobs = std::map<JobId, NamedJob>;
using Runs = std::multimap<JobId, JobId>;  // By their first run.

bool has_conditions(const NamedJob& job) {
  return !job.earlier.after.empty() || !job.earlier.after_any.empty() || !job.earlier.after_failure.empty();
}

// Asks the daemon which of the jobs comes after which. Prints why each would be refused, so that no half of a pipeline
// is submitted. A daemon without dry runs leaves each job the conditions that it shows.
Result<> plan_reruns(Connection& connection, NamedJobs& jobs, api::Rerun::In request) {
  request.dry_run = true;
  std::vector<JobId> first_runs;
  if (std::ranges::any_of(jobs, [](const auto& entry) { return has_conditions(entry.second); })) {
    if (jobs.size() > api::kMostIds)
      return fail("rerun takes at most {} jobs at once if any has conditions", api::kMostIds);
    api::Rerun::In question = request;
    question.force = true;
    for (auto& [id, job] : jobs) {
      question.id = id;
      const auto reply = connection.call<api::Rerun>(question);
      if (reply && reply->id != 0) job.first_run = reply->id;
      first_runs.push_back(job.first_run);
    }
  }
  bool can_all = true;
  for (auto& [id, job] : jobs) {
    request.id = id;
    request.together = has_conditions(job) ? first_runs : std::vector<JobId>();
    const auto reply = connection.call<api::Rerun>(request);
    if (!reply) break;  // The real request reports what is wrong, unless the daemon only has no dry runs.
    for (const std::string& cause : reply->warnings) complain(cause);
    can_all = can_all && reply->warnings.empty();
    job.earlier = *reply;
    for (const auto list : kLists)
      job.together.insert(job.together.end(), ((*reply).*list).begin(), ((*reply).*list).end());
  }
  if (!can_all) return fail("no job was submitted");
  return {};
}

// Each job comes after those that it needs, and otherwise in the order of the ids.
std::vector<JobId> order_of_submission(const NamedJobs& jobs) {
  Runs unplaced;
  for (const auto& [id, job] : jobs) unplaced.emplace(job.first_run, id);
  std::vector<JobId> order;
  const auto place = [&](const auto& self, JobId first_run) -> void {
    while (const auto run = unplaced.extract(first_run)) {
      for (const auto list : kLists) {
        for (const JobId earlier : jobs.at(run.mapped()).earlier.*list) self(self, earlier);
      }
      order.push_back(run.mapped());
    }
  };
  for (const auto& [id, job] : jobs) place(place, job.first_run);
  return order;
}

Result<> submit_reruns(Connection& connection, NamedJobs& jobs, const api::Rerun::In& common) {
  Runs reruns;
  for (const JobId id : order_of_submission(jobs)) {
    NamedJob& job = jobs.at(id);
    api::Rerun::In request = common;
    request.id = id;
    request.together = job.together;
    for (const auto list : kLists) {
      for (const JobId earlier : job.earlier.*list) {
        for (auto [run, end] = reruns.equal_range(earlier); run != end; ++run) (request.*list).push_back(run->second);
      }
    }
    describe_caller(request);
    job.rerun = TRY(hand_over<api::Rerun>(connection, std::move(request)));
    reruns.emplace(job.first_run, job.rerun);
  }
  return {};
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
  const JobId id = TRY(hand_over<api::Submit>(connection, std::move(request)));
  TRY(print_id(invocation, id));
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
  NamedJobs jobs;
  for (const JobId id : ids) {
    const api::Job job = TRY(connection.call<api::Show>({id})).job;
    if (!job.outcome) return fail("job {} has not finished", id);
    jobs[id] = {id, {job.after, job.after_any, job.after_failure}};
  }
  if (jobs.size() > 1) TRY(plan_reruns(connection, jobs, common));
  const Result<> submitted = submit_reruns(connection, jobs, common);
  for (const auto& [id, job] : jobs) {
    if (job.rerun != 0) TRY(print_id(invocation, job.rerun));
  }
  TRY(submitted);
  return 0;
}

}  // namespace bulkhead::client
