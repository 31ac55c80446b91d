#pragma once

#include "cli/batch/items.hpp"
#include "cli/batch/job_log.hpp"
#include "cli/client/invocation.hpp"
#include "common/model/item_command.hpp"

namespace bulkhead::client {

struct OutputStyle {
  bool is_grouped = true;
  bool keeps_order = false;
  bool is_tagged = false;
};

// What the options of `batch` make of each item, whether it is to run or only to be shown.
struct BatchPlan {
  static Result<BatchPlan> from(const Invocation& invocation);

  [[nodiscard]] Items make_reader() const { return Items(delimiter, std::max(syntax.max_args, 1U)); }
  // Those of a call are just the item. A command that is too long to run is cut.
  [[nodiscard]] Words words_for(const Item& item, unsigned slot) const;
  // Fails for an item that the daemon would not start.
  [[nodiscard]] Result<Words> runnable_words_for(const Item& item, unsigned slot) const;
  [[nodiscard]] std::string tag_for(const Item& item) const { return syntax.max_args > 0 ? item.label() : ""; }
  // None for an item that has not had its chance, and that --resume must run.
  [[nodiscard]] std::optional<LogEntry> log_entry(const Item& item, unsigned slot, const api::ItemResult& result,
                                                  bool is_past_deadline) const;
  [[nodiscard]] bool has_fixed_program() const { return command && command->has_fixed_program(); }
  [[nodiscard]] bool uses_slot() const { return command && command->uses_slot(); }

  std::optional<ItemCommand> command;  // Without it, the items are calls.
  ItemSyntax syntax;
  char delimiter = '\n';
  std::optional<unsigned> jobs;
  OutputStyle style;
  std::optional<JobLog> log;
};

}  // namespace bulkhead::client
