// The commands that hand a job over or act on one, and need not stay with it.
#include <unistd.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "client/commands.hpp"
#include "client/request.hpp"
#include "os/file.hpp"

namespace bulkhead::client {

namespace {

Result<Bytes> read_input(std::size_t limit, std::string_view taker) {
  auto input = os::read_all(STDIN_FILENO, limit + 1);
  if (!input) return fail("cannot read stdin: {}", describe_errno(input.error().number));
  if (input->size() > limit) return fail("the input is past the size limit of {} for {}", format_size(limit), taker);
  return Bytes{std::move(*input)};
}

}  // namespace

Result<int> submit(const Invocation& invocation) {
  api::Submit::In request;
  TRY(describe_job(invocation, request));
  if (request.cwd.data.empty()) return fail("the working folder has been removed, and the job could not run there");
  request.key = invocation.arguments.last("key");
  if (request.key && !is_utf8(*request.key)) return fail("--key must be UTF-8");
  for (const std::string& id : invocation.arguments.all("after")) request.after.push_back(TRY(parse_job_id(id)));
  if (const auto file = invocation.arguments.last("output")) {
    if (file->empty()) return fail("--output needs the name of a file");
    request.output.data = *file;
  }
  if (invocation.arguments.has("stdin")) {
    request.stdin = TRY(read_input(api::kLongestCapture, "--stdin; save it, and have the job read the file"));
  }

  const auto amend = [first_sent = wall_now()](api::Submit::In& again) { again.mark_as_resent(first_sent); };
  const api::Submit::Out job = TRY(TRY(invocation.connect()).call<api::Submit>(std::move(request), amend));
  for (const std::string& warning : job.warnings) complain(warning);
  TRY(invocation.wants_json() ? print_json(api::OneJob{job.id}) : print(text("{}\n", job.id)));
  return 0;
}

Result<int> call(const Invocation& invocation) {
  api::Call::In request;
  request.pool = invocation.arguments.last("pool");
  request.timeout = TRY(invocation.limit("timeout"));
  request.queue_timeout = TRY(invocation.limit("queue-timeout"));
  request.deadline = TRY(invocation.limit("deadline"));
  request.priority = TRY(invocation.number<int>("priority", INT32_MIN, INT32_MAX));
  request.input = TRY(read_input(api::kLongestCallData, "a call"));

  Connection connection = TRY(invocation.connect());
  connection.channel().send(protocol::request_message<api::Call>(request));
  const auto reply = TRY(connection.receive());
  if (!reply) return fail("the daemon went away during the call, which may or may not have been carried out");
  const api::Call::Out answer = TRY(Connection::decode<api::Call>(*reply));
  TRY(print(answer.output.data));
  if (answer.reason) complain(*answer.reason);
  return answer.exit_code;
}

Result<int> wait(const Invocation& invocation) {
  const std::vector<JobId> ids = TRY(invocation.job_ids());
  const std::optional<Duration> timeout = TRY(invocation.duration("timeout"));
  const auto set_timeout = [timeout, start = clock_now()](api::WaitAll::In& request) {
    if (timeout) request.timeout = std::max(*timeout - (clock_now() - start), 0us);
  };

  Connection connection = TRY(invocation.connect());
  if (timeout) connection.give_up_at(clock_now() + *timeout);
  std::vector<api::Job> jobs;
  for (std::span<const JobId> rest = ids; !rest.empty(); rest = rest.subspan(std::min(rest.size(), api::kMostIds))) {
    const auto some = rest.first(std::min(rest.size(), api::kMostIds));
    api::WaitAll::In request{.ids = {some.begin(), some.end()}};
    set_timeout(request);
    std::ranges::move(TRY(connection.call<api::WaitAll>(request, set_timeout)).jobs, std::back_inserter(jobs));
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

Result<int> cancel(const Invocation& invocation) {
  const std::vector<JobId> ids = TRY(invocation.job_ids());
  Connection connection = TRY(invocation.connect());
  std::vector<api::Job> jobs;
  for (const JobId id : ids) {
    auto reply = connection.call<api::Cancel>({id});
    if (!reply && reply.error().number >= 0) return Failure(reply.error());  // Not this job's fault.
    if (!reply) {
      complain(reply.error().message);
      continue;
    }
    const std::optional<Outcome> outcome = jobs.emplace_back(std::move(reply->job)).outcome;
    if (outcome && outcome != Outcome::cancelled)
      complain(text("job {} had already finished: {}", id, name_of(*outcome)));
  }
  if (invocation.wants_json()) TRY(print_json(jobs));
  return jobs.size() == ids.size() ? 0 : exit_status::kOwnError;
}

}  // namespace bulkhead::client
