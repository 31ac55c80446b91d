#include "client/batch_plan.hpp"

#include "model/pool_spec.hpp"
#include "model/process.hpp"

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

}  // namespace

Result<BatchPlan> BatchPlan::from(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  BatchPlan plan;
  plan.syntax.placeholder = arguments.last("replace").value_or("{}");
  if (plan.syntax.placeholder.empty()) return fail("-I needs a string that is not empty");
  plan.syntax.max_args = TRY(invocation.number<unsigned>("max-args", 0, kMostArguments)).value_or(1);
  plan.delimiter = arguments.has("null") ? '\0' : '\n';
  plan.jobs = TRY(invocation.number<unsigned>("jobs", 1, kMostSlots));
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
  plan.command = std::move(*command);
  return plan;
}

Words BatchPlan::words_for(const Item& item, unsigned slot) const {
  return command ? command->fill({item.arguments, item.number, slot}, kLongestCommandLine) : Words{item.arguments};
}

}  // namespace bulkhead::client
