#include "cli/output/table.hpp"

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::client {

void Table::add(std::vector<std::string> cells) {
  widths_.resize(std::max(widths_.size(), cells.size()));
  for (std::size_t column = 0; column < cells.size(); ++column) {
    cells[column] = printable(cells[column]);
    widths_[column] = std::max(widths_[column], cells[column].size());
  }
  rows_.push_back(std::move(cells));
}

std::string Table::take() {
  std::string lines;
  for (const auto& cells : std::exchange(rows_, {})) {
    lines += indent_;
    for (std::size_t column = 0; column + 1 < cells.size(); ++column)
      lines += text("{:{}}  ", cells[column], widths_[column]);
    lines += cells.back() + '\n';
  }
  return lines;
}

std::string holders_table(const std::vector<api::Holder>& holders) {
  if (holders.empty()) return "";
  Table table("  ");
  table.add({"HOLDER", "USER", "AGE", "DOING", "COMMAND"});
  for (const api::Holder& holder : holders) {
    table.add({text("{}", holder.id), holder.user, format_duration(holder.age_seconds),
               holder.activity == Activity::unknown ? "-" : std::string(name_of(holder.activity)),
               shorten(holder.command.value_or("-"), 100)});
  }
  return table.take();
}

std::string count_workers(const std::vector<api::Worker>& workers) {
  std::vector<std::string> counts;
  for (const api::WorkerState state : kValues<api::WorkerState>) {
    const auto count = std::ranges::count(workers, state, &api::Worker::state);
    if (count > 0) counts.push_back(text("{} {}", count, name_of(state)));
  }
  return counts.empty() ? "none" : join(counts, ", ");
}

std::string describe_state(const api::Worker& worker) {
  return text("{}{}{}", name_of(worker.state), worker.call ? text(" with call {}", *worker.call) : "",
              worker.outdated ? ", outdated" : "");
}

std::string describe_borrowing(const api::Pool& pool) {
  const std::string lenders = join(pool.borrows_from, ", ");
  if (!pool.borrowable_cpus) return "the idle time of " + lenders;
  return text("{:.1f} of CPUs {}, while they are idle in {}", pool.borrowed_cpus.value_or(0), *pool.borrowable_cpus,
              lenders);
}

}  // namespace bulkhead::client
