#include "cli/commands/commands.hpp"
#include "cli/output/table.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::client {
namespace {

constexpr std::size_t kRowsAtOnce = 1000;

std::string state_of(const api::Job& job) {
  if (job.stopped) return "stopped";
  if (job.host_is_silent) return text("{}, host silent", name_of(job.state));
  const std::string_view state = job.outcome ? name_of(*job.outcome) : name_of(job.state);
  const bool own_status = job.outcome == Outcome::failed && !job.degraded;
  return text("{}{}{}", state, own_status ? text(" ({})", job.exit_code.value_or(0)) : "",
              job.degraded ? ", degraded" : "");
}

std::string describe(const api::Job& job) {
  Table table;
  const auto add = [&](const char* name, const auto& value, const auto& format) {
    if (value) table.add({name, format(*value)});
  };
  const auto plain = [](const auto& value) { return text("{}", value); };
  table.add({"job", text("{} ({})", job.id, name_of(job.kind))});
  table.add({"state", state_of(job)});
  add("reason", job.reason, plain);
  add("note", job.note, plain);
  add("exit code", job.exit_code, plain);
  add("command", job.command, plain);
  table.add({"pool", job.pool});
  add("host", job.host, plain);
  table.add({"user", job.user});
  add("key", job.key, plain);
  add("batch", job.batch, plain);
  add("parent", job.parent, plain);
  if (job.priority != 0) table.add({"priority", plain(job.priority)});
  if (job.slots != 1) table.add({"slots", plain(job.slots)});
  add("claimed memory", job.claimed_memory_bytes, format_size);
  for (const api::Use& use : job.use) {
    table.add({"uses", text("{} of {}{}{}", count_of(use.count.value_or(1), "item"), use.resource,
                            use.items.empty() ? "" : ": ", join(use.items, ", "))});
  }
  if (!job.after.empty()) table.add({"after", join(job.after, ", ")});
  if (!job.after_any.empty()) table.add({"after any", join(job.after_any, ", ")});
  if (!job.after_failure.empty()) table.add({"after failure", join(job.after_failure, ", ")});
  if (job.attempts > 1) table.add({"attempts", plain(job.attempts)});
  table.add({"submitted", format_time(job.submitted_at)});
  add("started", job.started_at, format_time);
  add("finished", job.finished_at, format_time);
  table.add({"waited", format_duration(job.wait_seconds)});
  add("ran", job.run_seconds, format_duration);
  add("cpu", job.cpu_seconds, format_duration);
  add("peak memory", job.peak_memory_bytes, format_size);
  add("output", job.output_bytes, [&](std::uint64_t bytes) {
    const std::uint64_t dropped = job.output_dropped_bytes.value_or(0);
    return format_size(bytes) + (dropped > 0 ? text(", of which {} were dropped", format_size(dropped)) : "");
  });
  return table.take();
}

template <NamedEnum E>
Result<std::optional<E>> choice(const Arguments& options, std::string_view option) {
  const auto word = options.last(option);
  if (!word) return std::nullopt;
  const auto* found = std::ranges::find(kValues<E>, *word, name_of<E>);
  if (found == kValues<E>.end()) return fail("--{}: {} is none of {}", option, in_quotes(*word), join(kNames<E>, ", "));
  return *found;
}

Result<> list_as_json(Connection& connection, const api::List::In& request) {
  std::string out = "[";
  const char* separator = "";
  TRY(for_each_job(connection, request, [&](const api::Job& job) {
    out.append(std::exchange(separator, ",\n")).append(protocol::to_json(job));
    return out.size() < 65536 ? Result<>() : print(std::exchange(out, {}));
  }));
  return print(out + "]\n");
}

Result<> list_as_table(Connection& connection, const api::List::In& request, bool has_hosts) {
  Table table;
  const auto add = [&](std::string host, std::vector<std::string> cells) {
    if (has_hosts) cells.insert(cells.end() - 1, std::move(host));
    table.add(std::move(cells));
  };
  add("HOST", {"ID", "POOL", "USER", "STATE", "WAITED", "RAN", "COMMAND"});
  TRY(for_each_job(connection, request, [&](const api::Job& job) {
    add(job.host.value_or("-"),
        {text("{}", job.id), job.pool, job.user, state_of(job), format_duration(job.wait_seconds),
         job.run_seconds ? format_duration(*job.run_seconds) : "-", shorten(job.command.value_or("-"), 100)});
    return table.rows() < kRowsAtOnce ? Result<>() : print(table.take());
  }));
  return print(table.take());
}

}  // namespace

Result<int> show(const Invocation& invocation) {
  Connection connection = TRY(invocation.connect());
  const JobId id = TRY(invocation.job_or_latest(connection));
  const api::Job job = TRY(connection.call<api::Show>({id})).job;
  TRY(invocation.wants_json() ? print_json(job) : print(describe(job)));
  return 0;
}

Result<int> list(const Invocation& invocation) {
  const Arguments& options = invocation.arguments;
  const bool is_for_stopped = options.last("state") == "stopped";
  api::List::In request{.pool = options.last("pool"),
                        .all = options.has("all"),
                        .state = is_for_stopped ? std::nullopt : TRY(choice<JobState>(options, "state")),
                        .stopped = is_for_stopped,
                        .outcome = TRY(choice<Outcome>(options, "outcome")),
                        .user = options.last("user"),
                        .key = options.last("key")};
  if (const auto batch = options.last("batch")) request.batch = TRY(parse_job_id(*batch));
  Connection connection = TRY(invocation.connect());
  TRY(invocation.wants_json() ? list_as_json(connection, request)
                              : list_as_table(connection, request, invocation.nats.has_value()));
  return 0;
}

Result<int> why(const Invocation& invocation) {
  const JobId id = TRY(invocation.job_ids()).front();
  const api::Why::Out reply = TRY(TRY(invocation.connect()).call<api::Why>({id}));
  TRY(invocation.wants_json() ? print_json(reply)
                              : print(text("{}\n{}", printable(reply.explanation), holders_table(reply.holders))));
  return 0;
}

}  // namespace bulkhead::client
