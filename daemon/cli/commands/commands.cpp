#include "cli/commands/commands.hpp"

#include "cli/batch/batch.hpp"
#include "cli/batch/batch_options.hpp"
#include "cli/commands/cluster_options.hpp"
#include "cli/run/run.hpp"
#include "common/base/text.hpp"
#include "common/base/version.hpp"

namespace bulkhead::client {
namespace {

constexpr Option kSocket{"socket", 0, "PATH", "the daemon's socket"};
constexpr Option kHelp{"help", 'h', nullptr, "show this text"};
constexpr Option kVersion{"version", 0, nullptr, "show the version"};
constexpr Option kJson{"json", 0, nullptr, "print JSON"};
constexpr Option kOnlyPool{"pool", 'p', "POOL", "only this pool"};

constexpr std::array kGeneral{kSocket, kNats, kCreds, kHelp, kVersion};
constexpr std::array kReport{kJson};
constexpr std::array kRun{
    kPool,
    kTimeout,
    kQueueTimeout,
    kDeadline,
    kPriority,
    kRetries,
    kSlots,
    kMemory,
    kUse,
    kLeftovers,
    Option{"in-place", 0, nullptr, "make the job this process's own child, even without a terminal"},
    Option{"jobserver", 0, nullptr, "let make and cargo run as many tasks as the pool has free slots"}};
constexpr std::array kSubmit{kPool,
                             kTimeout,
                             kQueueTimeout,
                             kPriority,
                             kRetries,
                             kSlots,
                             kMemory,
                             kUse,
                             kLeftovers,
                             Option{"key", 0, "K", "return your unfinished job with this key, if there is one"},
                             Option{"after", 0, "ID", "start when this job has succeeded; may be repeated"},
                             Option{"after-any", 0, "ID", "start when this job has ended, however that was"},
                             Option{"after-failure", 0, "ID", "start when this job has ended without success"},
                             Option{"output", 0, "FILE", "write all output to this file instead of the log"},
                             Option{"append", 0, nullptr, "add to that file, and do not empty it"},
                             Option{"stdin", 0, nullptr, "read stdin now, up to 4M, and give it to the job"},
                             kJson};
constexpr std::array kRerun{Option{"force", 0, nullptr, "ignore how the jobs that it came after have ended"},
                            Option{"stdin", 0, nullptr, "read stdin now, up to 4M, and give it to the one job"}, kJson};
constexpr std::array kCall{kPool, kTimeout, kQueueTimeout, kDeadline, kPriority};
constexpr std::array kWait{Option{"timeout", 0, "D", "give up after this time; the jobs go on"}, kJson};
constexpr std::array kLogs{Option{"follow", 'f', nullptr, "go on until the job has finished"}};
constexpr std::array kList{kOnlyPool,
                           Option{"all", 'a', nullptr, "finished jobs too"},
                           Option{"state", 0, "S", "only jobs that are queued, running, stopped or finished"},
                           Option{"outcome", 0, "O", "only jobs that ended so, such as failed"},
                           Option{"user", 0, "U", "only this user's jobs"},
                           Option{"key", 0, "K", "only jobs with this key"},
                           Option{"batch", 0, "ID", "only the items of this batch"},
                           kJson};
constexpr std::array kCancel{Option{"pool", 'p', "POOL", "all your jobs in this pool; as root, everybody's"}, kJson};
constexpr std::array kTimeline{kOnlyPool, Option{"since", 0, "D", "how far back to look; 1h by default"}, kJson};
constexpr std::array kResize{Option{"concurrency", 0, "N", "the number of slots"},
                             Option{"queue", 0, "N", "the bound of the queue"},
                             Option{"reset", 0, nullptr, "return to the configuration file's values"}, kJson};

struct Command {
  std::string_view name;
  std::string_view operands;  // "X" is one, "[X]" may be left out, "..." repeats, and "-- CMD..." a command line.
  std::string_view summary;
  std::span<const Option> options;
  Handler* handler;  // nullptr: it is in the second program.
};

constexpr auto kCommands = std::to_array<Command>({
    {"run", "-- CMD...", "run a command in a pool, as if it were local", kRun, run},
    {"submit", "-- CMD...", "store a job, print its id and return", kSubmit, submit},
    {"batch", "-- CMD...", "run a job for each line of stdin; {} is the line, or it is appended", kBatch, batch},
    {"call", "", "hand stdin to a warm worker, and print its answer", kCall, call},
    {"wait", "ID...", "wait for jobs, and exit with their status", kWait, wait},
    {"logs", "[ID]", "print a submitted job's output; by default that of your latest", kLogs, logs},
    {"cancel", "[ID]...", "end jobs or batches, with all their processes", kCancel, cancel},
    {"rerun", "ID...", "submit finished jobs again, in the present environment", kRerun, rerun},
    {"priority", "ID N", "change the priority of a queued job", kReport, priority},
    {"show", "[ID]", "describe a job; by default your latest submitted one", kReport, show},
    {"list", "", "list the unfinished jobs", kList, list},
    {"why", "ID", "say why a job is not running, or why it ended as it did", kReport, why},
    {"status", "", "show the pools, and the isolation that holds", kReport, status},
    {"alerts", "", "show who is starving whom", kReport, alerts},
    {"events", "", "follow what happens", kReport, events},
    {"top", "", "watch the pools live", kReport, nullptr},
    {"timeline", "", "draw the slots over time, as SVG on stdout", kTimeline, nullptr},
    {"doctor", "", "check this host, and say how to mend it", kReport, nullptr},
    {"pause", "POOL", "queue new work, and start nothing", kReport, pause},
    {"drain", "POOL", "reject new work, and return when the pool is empty", kReport, drain},
    {"degrade", "POOL", "send new work to the fallback", kReport, degrade},
    {"resume", "POOL", "end a pause, a drain or a degradation", kReport, resume},
    {"resize", "POOL", "change a pool's concurrency or queue", kResize, resize},
    {"restart", "POOL", "replace a pool's workers, without failing a call", kReport, restart},
    {"reload", "", "apply the configuration file", kReport, reload},
});

Result<int> succeed(const Result<>& result) { return result ? Result<int>(0) : Failure(result.error()); }

std::string general_help() {
  std::string help =
      "Usage: bulkhead [--socket PATH | --nats URL] COMMAND [OPTION]...\n\nRuns jobs in the isolated pools of "
      "bulkheadd.\n\n";
  for (const Command& command : kCommands) help += text("  {:9} {}\n", command.name, command.summary);
  return help + "\n`bulkhead COMMAND --help` describes one command, and `man bulkhead` all of them.\n";
}

Result<const Command*> find_command(std::string_view name) {
  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (command != kCommands.end()) return command;
  std::vector<std::string_view> names;
  for (const Command& known : kCommands) names.push_back(known.name);
  const std::string hint = suggestion(name, names);
  return fail("there is no command {}{}", in_quotes(name), hint.empty() ? "; see `bulkhead --help`" : hint);
}

Result<> check_operands(const Command& command, const Arguments& arguments) {
  const std::span<char*> operands = arguments.operands();
  if (arguments.has("call")) return operands.empty() ? Result<>() : fail("--call takes the place of a command");
  const bool is_a_command_line = command.operands.starts_with("--");
  const std::size_t named = is_a_command_line ? 1 : split(command.operands, ' ').size();
  const std::size_t least = command.operands.starts_with('[') ? 0 : named;
  if (operands.size() < least) return fail("usage: bulkhead {} [OPTION]... {}", command.name, command.operands);
  if (operands.size() > named && !command.operands.ends_with("...")) {
    return fail("{} does not take the argument {}", command.name, in_quotes(operands[named]));
  }
  return {};
}

Result<int> interpret(std::span<char*> words, const std::function<Result<int>(const Invocation&)>& others) {
  const Arguments general = TRY(Arguments::parse(words, kGeneral, OptionPlace::before_operands));
  const std::span<char*> rest = general.operands();
  if (general.has("version")) return succeed(print(text("bulkhead {}\n", version())));
  if (general.has("help") || (!rest.empty() && rest.front() == std::string_view("help")))
    return succeed(print(general_help()));
  if (rest.empty()) return fail("name a command; see `bulkhead --help`");

  const Command& command = *TRY(find_command(rest.front()));
  std::vector<Option> options(command.options.begin(), command.options.end());
  if (works_on_a_cluster(command.name)) options.insert(options.end(), {kNats, kCreds});
  options.insert(options.end(), {kSocket, kHelp});
  // A priority may be negative, and would be taken for an option.
  const OptionPlace place = command.operands.starts_with("--") || command.operands.ends_with(" N")
                                ? OptionPlace::before_operands
                                : OptionPlace::anywhere;
  Invocation invocation{command.name, TRY(Arguments::parse(rest, options, place)), general.last("socket")};
  if (invocation.arguments.has("help")) {
    return succeed(print(text("Usage: bulkhead {} [OPTION]... {}\n\n{}\n\n{}", command.name, command.operands,
                              command.summary, describe_options(options))));
  }
  TRY(check_operands(command, invocation.arguments));
  if (invocation.arguments.has("socket")) invocation.socket = invocation.arguments.last("socket");
  TRY(choose_cluster(invocation, general, options));
  return command.handler != nullptr && !invocation.nats ? command.handler(invocation) : others(invocation);
}

}  // namespace

Handler* handler_of(std::string_view command) { return find_command(command).value()->handler; }

int dispatch(std::span<char*> words, const std::function<Result<int>(const Invocation&)>& others) {
  os::fill_standard_fds();
  const Result<int> status = interpret(words, others);
  if (status) return *status;
  complain(status.error().message);
  return exit_status_of(status.error());
}

}  // namespace bulkhead::client
