#include "cli/client/invocation.hpp"

#include <unistd.h>

#include "cli/client/pipeline.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"

namespace bulkhead::client {

Result<Connection> Invocation::connect() const {
  Result<Connection> connection = nats ? connect_to_cluster() : Connection::open(socket);
  if (connection) join_pipeline(*connection);
  return connection;
}

void Invocation::join_pipeline(Connection& connection) const {
  const bool waits_for_jobs = command == "call" || command == "wait" || (command == "logs" && arguments.has("follow"));
  if (waits_for_jobs && !nats) announce_pipes(connection);
}

Result<std::optional<Duration>> Invocation::duration(std::string_view option) const {
  const auto written = arguments.last(option);
  if (!written) return std::nullopt;
  const auto parsed = parse_duration(*written);
  if (!parsed) return fail("--{}: {}", option, parsed.error().message);
  return *parsed;
}

Result<std::optional<Duration>> Invocation::limit(std::string_view option) const {
  const auto value = TRY(duration(option));
  if (value == 0s) return fail("--{} must be more than 0; leave it out for the default", option);
  return value;
}

Result<std::optional<std::int64_t>> Invocation::integer(std::string_view option, std::int64_t least,
                                                        std::int64_t most) const {
  const auto written = arguments.last(option);
  if (!written) return std::nullopt;
  const auto parsed = parse_integer(trim(*written));
  if (!parsed || *parsed < least || *parsed > most) {
    return fail("--{}: {} is not a whole number from {} to {}", option, in_quotes(*written), least, most);
  }
  return parsed;
}

Result<JobId> parse_job_id(std::string_view word) {
  const auto id = parse_integer(trim(word));
  if (!id || *id < 0) return fail("{} is not a job id", in_quotes(word));
  return *id;
}

Result<std::vector<JobId>> Invocation::job_ids() const {
  std::vector<JobId> ids;
  for (const char* word : arguments.operands()) ids.push_back(TRY(parse_job_id(word)));
  return ids;
}

Result<JobId> Invocation::job_or_latest(Connection& connection) const {
  if (!arguments.operands().empty()) return parse_job_id(arguments.operands().front());
  return TRY(connection.call<api::Latest>({})).id;
}

Result<> print(std::string_view output) {
  if (const auto written = os::write_all(STDOUT_FILENO, output); !written) {
    return fail("cannot write to stdout: {}", describe_errno(written.error().number));
  }
  return {};
}

void complain(std::string_view message) {
  static_cast<void>(os::write_all(STDERR_FILENO, text("bulkhead: {}\n", printable(message))));
}

void explain_status(const api::Job& job) {
  if (job.reason) complain(job.id == 0 ? *job.reason : text("job {}: {}", job.id, *job.reason));
  if (job.note) complain(text("job {}: {}", job.id, *job.note));
}

}  // namespace bulkhead::client
