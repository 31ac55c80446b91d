#include "cli/batch/batch_tally.hpp"

#include "common/base/text.hpp"

namespace bulkhead::client {

void BatchTally::add_result(std::string_view word, const api::ItemResult& result, bool is_a_call) {
  ++ended_;
  if (result.outcome != Outcome::expired && result.outcome != Outcome::rejected) ++ran_;
  if (result.degraded) ++degraded_;
  if (result.note) output_.add_remark(text("{}: {}", shorten(word, 200), *result.note));
  if (result.exit_code == 0) return;

  ++failed_;
  const std::string why = result.reason.value_or(text("exited with status {}", result.exit_code));
  failures_.append(
      text("  {}: {}{}\n", printable(word), is_a_call ? text("call {}: ", result.id) : "", printable(why)));
  if (!failures_.overflow()) return;

  output_.add_remark(*failures_.overflow() + "; these items have failed so far:");
  output_.add_to_stderr(std::move(failures_));
  failures_ = {};
  has_listed_early_ = true;
}

void BatchTally::report() {
  if (lost_retries_ > 0) {
    output_.add_remark(text("there was no further attempt and no fallback for {} whose stdout had begun to stream",
                            count_of(lost_retries_, "item")));
  }
  if (degraded_ > 0) output_.add_remark(text("the fallback ran for {} of {}", degraded_, count_of(ended_, "item")));
  if (failed_ == 0) return;
  output_.add_remark(text("{} of {} failed{}:", failed_, count_of(ended_ + cancelled_, "item"),
                          has_listed_early_ ? ", with those listed above" : ""));
  output_.add_to_stderr(std::move(failures_));
}

}  // namespace bulkhead::client
