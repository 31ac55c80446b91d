#include "cli/batch/batch_plan.hpp"

#include <csignal>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/model/pool_spec.hpp"
#include "common/model/process.hpp"

namespace bulkhead::client {
namespace {

constexpr unsigned kMostArguments = 1'000'000;

Result<std::optional<JobLog>> job_log_of(const Arguments& arguments) {
  Resume resume = Resume::nothing;
  if (arguments.has("resume")) resume = Resume::unfinished;
  if (arguments.has("resume-failed")) resume = Resume::failed_too;
  const std::optional<std::string> name = arguments.last("joblog");
  if (resume != Resume::nothing && name.value_or("-") == "-") {
    return fail("--{} needs --joblog FILE, which says what has run",
                resume == Resume::unfinished ? "resume" : "resume-failed");
  }
  if (!name) return std::nullopt;
  if (name->empty() || name == "+") return fail("--joblog needs the name of a file");
  return JobLog(*name, resume);
}

// GNU parallel hands its command to a shell. Here such a word would be an argument, as in `rm FILE && touch FILE`.
Result<> refuse_shell_operators(const Words& command, const ItemCommand& parsed, const ItemSyntax& syntax) {
  const std::vector<std::string_view> words = command.split();
  const std::vector<std::size_t> operators = find_shell_operators(words, syntax.placeholder);
  if (operators.empty()) return {};
  // If the sign is meant as text, the same command under a shell would empty the user's input files.
  const auto overwrites_the_item = [&](std::size_t place) {
    const std::string next = place + 1 < words.size() ? std::string(words[place + 1]) : "";
    const std::string target = ">" + syntax.placeholder;
    return words[place].ends_with(target) || (words[place].ends_with('>') && next == syntax.placeholder);
  };
  const std::string form = std::ranges::any_of(operators, overwrites_the_item)
                               ? text(R"(sh -c '... "$1" ...' sh {})", syntax.placeholder)
                               : parsed.as_shell_command(operators);
  return fail("no shell reads the command, so {} would be a plain argument; give -q if it is one, or else write: {}",
              in_quotes(words[operators.front()]), form);
}

}  // namespace

Result<BatchPlan> BatchPlan::from(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  BatchPlan plan;
  plan.syntax.placeholder = arguments.last("replace").value_or("{}");
  if (const auto checked = plan.syntax.check_placeholder(); !checked) return fail("-I {}", checked.error().message);
  plan.syntax.max_args = TRY(invocation.number<unsigned>("max-args", 0, kMostArguments)).value_or(1);
  plan.syntax.allows_code = arguments.has("quote");
  plan.delimiter = arguments.has("null") ? '\0' : '\n';
  plan.jobs = TRY(invocation.number<unsigned>(arguments.has("jobs") ? "jobs" : "max-procs", 1, kMostSlots));
  plan.style = {.is_grouped = !arguments.has("ungroup"),
                .keeps_order = arguments.has("keep-order"),
                .is_tagged = arguments.has("tag")};
  plan.log = TRY(job_log_of(arguments));
  if (arguments.has("call")) {
    if (arguments.has("replace") || arguments.has("max-args")) return fail("-I and -n need a command; --call has none");
    return plan;
  }
  Words words;
  for (const char* word : arguments.operands()) words.add(word);
  auto command = ItemCommand::parse(words, plan.syntax);
  if (!command) return fail("the command {}", command.error().message);
  if (!arguments.has("quote")) TRY(refuse_shell_operators(words, *command, plan.syntax));
  plan.command = std::move(*command);
  return plan;
}

Words BatchPlan::words_for(const Item& item, unsigned slot) const {
  return command ? command->fill({item.arguments, item.number, slot}, kLongestCommandLine) : Words{item.arguments};
}

Result<Words> BatchPlan::runnable_words_for(const Item& item, unsigned slot) const {
  if (command) TRY(command->check(item.arguments));
  Words words = words_for(item, slot);
  if (words.joined.size() <= kLongestCommandLine) return words;
  return fail("with this item, its arguments are longer than the {} that the kernel takes",
              format_size(kLongestCommandLine));
}

std::optional<LogEntry> BatchPlan::log_entry(const Item& item, unsigned slot, const api::ItemResult& result,
                                             bool is_past_deadline) const {
  if (!log || (result.bad_program && has_fixed_program())) return std::nullopt;
  const Outcome outcome = result.outcome;
  const bool was_called_off = outcome == Outcome::cancelled || outcome == Outcome::expired ||
                              outcome == Outcome::rejected || (outcome == Outcome::timed_out && is_past_deadline);
  if (was_called_off && result.exit_code != 0) return std::nullopt;

  const bool has_timed_out = outcome == Outcome::timed_out && !result.degraded;
  const int exit_value = result.signal ? 0 : result.exit_code;
  const Words words = words_for(item, slot);
  std::string line = quote_as_parallel(words);
  // The parentheses also keep a shell from running what is left.
  if (words.joined.size() > kLongestCommandLine) line += text(" (cut at {})", format_size(kLongestCommandLine));
  return LogEntry{.number = item.number,
                  .started = result.started_at.value_or(wall_now()),
                  .ran = result.run_seconds.value_or(0s),
                  .exit_value = has_timed_out ? -1 : exit_value,
                  .signal = has_timed_out ? SIGTERM : result.signal.value_or(0),
                  .command = std::move(line)};
}

}  // namespace bulkhead::client
