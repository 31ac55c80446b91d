#pragma once

#include "cli/batch/batch_plan.hpp"

namespace bulkhead::client {

// The items on stdin that have yet to run.
class BatchInput {
 public:
  // `submit`, cron and nohup put /dev/null in place of the input that was meant, which would pass for an empty list.
  static Result<> check_stdin(std::span<char*> command);

  BatchInput(const BatchPlan& plan, LoggedItems logged);

  [[nodiscard]] bool wants_more(std::size_t read_ahead) const {
    return !items_.has_ended() && items_.buffered() < read_ahead;
  }
  // Call it when stdin is ready.
  Result<> read();

  // Nothing if more must be read, or there is none.
  Result<std::optional<Item>> next();
  std::vector<std::string> take_remarks() { return std::exchange(remarks_, {}); }

  [[nodiscard]] bool has_ended() const { return items_.has_ended(); }
  [[nodiscard]] bool is_exhausted() const { return items_.is_exhausted(); }
  // How many `next` will still give, about. A pipe does not tell before its end.
  [[nodiscard]] std::optional<std::uint64_t> estimate_rest() const;

 private:
  Result<> compare_with_log(const Item& item);

  const BatchPlan& plan_;
  Items items_;
  LoggedItems logged_;
  std::uint64_t last_number_ = 0;
  std::uint64_t skipped_ = 0;  // Of the items that the log has as done.
  bool has_doubted_log_ = false;
  std::vector<std::string> remarks_;
};

}  // namespace bulkhead::client
