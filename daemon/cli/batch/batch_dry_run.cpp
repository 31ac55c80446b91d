#include "cli/batch/batch_dry_run.hpp"

#include <poll.h>
#include <unistd.h>

#include "cli/batch/batch_input.hpp"
#include "cli/output/tagger.hpp"
#include "common/base/text.hpp"

namespace bulkhead::client {
namespace {

Result<> print_command(const BatchPlan& plan, const Item& item, const Words& words, bool is_for_terminal) {
  const std::string line = (is_for_terminal ? shell_words(words, UINT32_MAX) : quote_as_parallel(words)) + '\n';
  if (!plan.style.is_tagged) return print(line);
  Tagger tagger(plan.tag_for(item), is_for_terminal);
  for (std::string_view rest = line; !rest.empty();) TRY(print(tagger.take(rest, 65536)));
  return {};
}

}  // namespace

Result<int> dry_run(const BatchPlan& plan) {
  BatchInput input(plan, plan.log ? TRY(plan.log->read()) : LoggedItems());
  const bool is_for_terminal = ::isatty(STDOUT_FILENO) != 0;
  unsigned shown = 0;
  int status = 0;
  while (!input.is_exhausted()) {
    const std::optional<Item> item = TRY(input.next());
    for (const std::string& remark : input.take_remarks()) complain(remark);
    if (!item && !input.has_ended()) {
      pollfd ready{STDIN_FILENO, POLLIN};
      ::poll(&ready, 1, -1);
      TRY(input.read());
    }
    if (!item) continue;
    const Result<Words> words = plan.runnable_words_for(*item, shown % plan.jobs.value_or(1) + 1);
    if (!words) {
      complain(text("{}: {}", shorten(item->label(), 200), words.error().message));
      status = exit_status::kSomeFailed;
      continue;
    }
    TRY(print_command(plan, *item, *words, is_for_terminal));
    ++shown;
  }
  return status;
}

}  // namespace bulkhead::client
