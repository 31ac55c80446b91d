#include "client/commands.hpp"

#include "base/text.hpp"
#include "base/version.hpp"

namespace bulkhead::client {
namespace {

constexpr Option kSocket{"socket", 0, "PATH", "the daemon's socket"};
constexpr Option kHelp{"help", 'h', nullptr, "show this text"};
constexpr Option kVersion{"version", 0, nullptr, "show the version"};
constexpr Option kJson{"json", 0, nullptr, "print JSON"};
constexpr Option kPool{"pool", 'p', "POOL", "the pool; default_pool if left out"};
constexpr Option kOnlyPool{"pool", 'p', "POOL", "only this pool"};
constexpr Option kTimeout{"timeout", 0, "D", "end it this long after its start"};
constexpr Option kQueueTimeout{"queue-timeout", 0, "D", "give up if it gets no slot in this time"};
constexpr Option kDeadline{"deadline", 0, "D", "end it all by then, with the time in the queue"};
constexpr Option kPriority{"priority", 0, "N", "higher goes before your other jobs; 0 by default"};
constexpr Option kRetries{"retries", 0, "N", "try again this often after a failure"};

constexpr std::array kGeneral{kSocket, kHelp, kVersion};
constexpr std::array kReport{kJson};
constexpr std::array kRun{kPool, kTimeout, kQueueTimeout, kDeadline, kPriority, kRetries};
constexpr std::array kSubmit{kPool,
                             kTimeout,
                             kQueueTimeout,
                             kPriority,
                             kRetries,
                             Option{"key", 0, "K", "return your unfinished job with this key, if there is one"},
                             Option{"after", 0, "ID", "start when this job has succeeded; may be repeated"},
                             Option{"output", 0, "FILE", "write all output to this file instead of the log"},
                             Option{"stdin", 0, nullptr, "read stdin now, up to 4M, and give it to the job"},
                             kJson};
constexpr std::array kBatch{kPool,
                            kTimeout,
                            kQueueTimeout,
                            kDeadline,
                            kPriority,
                            kRetries,
                            Option{"jobs", 'j', "N", "at most this many at a time; the pool's concurrency by default"},
                            Option{"null", '0', nullptr, "items end with a NUL, not a newline"},
                            Option{"fail-fast", 0, nullptr, "cancel the rest when one fails"},
                            Option{"ungroup", 0, nullptr, "pass output on as it comes"}};
constexpr std::array kCall{kPool, kTimeout, kQueueTimeout, kDeadline, kPriority};
constexpr std::array kWait{Option{"timeout", 0, "D", "give up after this time; the jobs go on"}, kJson};
constexpr std::array kLogs{Option{"follow", 'f', nullptr, "go on until the job has finished"}};
constexpr std::array kList{kOnlyPool, Option{"all", 'a', nullptr, "finished jobs too"}, kJson};
constexpr std::array kTimeline{kOnlyPool, Option{"since", 0, "D", "how far back to look; 1h by default"}, kJson};
constexpr std::array kResize{Option{"concurrency", 0, "N", "the number of slots"},
                             Option{"queue", 0, "N", "the bound of the queue"},
                             Option{"reset", 0, nullptr, "return to the configuration file's values"}, kJson};

struct Command {
  std::string_view name;
  std::string_view operands;  // "X" is one, "X..." one or more, and "-- CMD..." a command line.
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
    {"logs", "ID", "print a submitted job's output", kLogs, logs},
    {"cancel", "ID...", "end jobs, with all their processes", kReport, cancel},
    {"show", "ID", "describe a job", kReport, show},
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
    {"reload", "", "apply the configuration file", kReport, reload},
});

Result<int> succeed(const Result<>& result) { return result ? Result<int>(0) : Failure(result.error()); }

std::string general_help() {
  std::string help =
      "Usage: bulkhead [--socket PATH] COMMAND [OPTION]...\n\nRuns jobs in the isolated pools of bulkheadd.\n\n";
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

Result<> check_operands(const Command& command, std::span<char*> operands) {
  const std::size_t least = command.operands.empty() ? 0 : 1;
  if (operands.size() < least) return fail("usage: bulkhead {} [OPTION]... {}", command.name, command.operands);
  if (operands.size() > least && !command.operands.ends_with("...")) {
    return fail("{} does not take the argument {}", command.name, in_quotes(operands[least]));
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
  options.insert(options.end(), {kSocket, kHelp});
  const OptionPlace place = command.operands.starts_with("--") ? OptionPlace::before_operands : OptionPlace::anywhere;
  Invocation invocation{command.name, TRY(Arguments::parse(rest, options, place)), general.last("socket")};
  if (invocation.arguments.has("help")) {
    return succeed(print(text("Usage: bulkhead {} [OPTION]... {}\n\n{}\n\n{}", command.name, command.operands,
                              command.summary, describe_options(options))));
  }
  TRY(check_operands(command, invocation.arguments.operands()));
  if (invocation.arguments.has("socket")) invocation.socket = invocation.arguments.last("socket");
  return command.handler != nullptr ? command.handler(invocation) : others(invocation);
}

}  // namespace

int dispatch(std::span<char*> words, const std::function<Result<int>(const Invocation&)>& others) {
  os::fill_standard_fds();
  const Result<int> status = interpret(words, others);
  if (status) return *status;
  complain(status.error().message);
  return exit_status_of(status.error());
}

}  // namespace bulkhead::client
