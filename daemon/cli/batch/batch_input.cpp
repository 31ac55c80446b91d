#include "cli/batch/batch_input.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>

#include "common/base/text.hpp"

namespace bulkhead::client {

Result<> BatchInput::check_stdin(std::span<char*> command) {
  // In a command that has its input, these may be meant for parallel itself.
  const auto begins_a_list = [](std::string_view word) { return word == ":::" || word == "::::"; };
  if (std::ranges::any_of(command, begins_a_list) && ::isatty(STDIN_FILENO) != 0) {
    return fail(
        R"(batch reads its items from stdin, and not after ':::'; write printf '%s\n' ITEM... | bulkhead batch)");
  }
  constexpr const char* kCure = "pipe the items in, or under `submit` pass them with `submit --stdin`";
  if ((::fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) == O_WRONLY) {
    return fail("batch reads its items from stdin, which is closed for reading; {}", kCure);
  }
  struct stat status {};
  if (::fstat(STDIN_FILENO, &status) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3)) {
    return fail("batch reads its items from stdin, which is /dev/null; {}", kCure);
  }
  return {};
}

BatchInput::BatchInput(const BatchPlan& plan, LoggedItems logged)
    : plan_(plan), items_(plan.make_reader()), logged_(std::move(logged)) {
  if (logged_.cut_bytes() > 0) remarks_.emplace_back("the last line of the job log is incomplete, and does not count");
  if (const std::size_t failures = logged_.skipped_failures(); failures > 0) {
    remarks_.push_back(
        text("skipping {} that failed before; --resume-failed runs those too", count_of(failures, "item")));
  }
}

Result<> BatchInput::read() {
  std::array<char, 65536> buffer;  // NOLINT(*-member-init)
  const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
  if (count < 0 && errno != EAGAIN) return fail_errno("cannot read stdin");
  if (count > 0) items_.add({buffer.data(), static_cast<std::size_t>(count)});
  if (count == 0) items_.end();
  return {};
}

Result<std::optional<Item>> BatchInput::next() {
  while (std::optional<Item> item = TRY(items_.next())) {
    if (auto remark = items_.take_remark()) remarks_.push_back(std::move(*remark));
    last_number_ = item->number;
    TRY(compare_with_log(*item));
    if (!logged_.is_done(item->number)) return item;
    ++skipped_;
  }
  return std::nullopt;
}

Result<> BatchInput::compare_with_log(const Item& item) {
  const LoggedCommand* logged = logged_.command_of(item.number);
  if (logged == nullptr) return {};
  const auto verdict = logged->compare(quote_as_parallel(plan_.words_for(item, 0)), item.arguments);
  if (verdict == LoggedCommand::Verdict::other_item) {
    return fail(
        "the input has changed: item {} is now {}, but the job log has {}; a batch resumes by numbers, so give it the "
        "same input as before, with any new items at its end",
        item.number, in_quotes(shorten(item.label(), 200)), in_quotes(shorten(logged->text, 200)));
  }
  if (verdict == LoggedCommand::Verdict::unknown && !plan_.uses_slot() && !std::exchange(has_doubted_log_, true)) {
    remarks_.push_back(
        text("the job log has another command for item {}, which is now {}; items are skipped by their numbers, so "
             "the input must be the same as before",
             item.number, in_quotes(item.label())));
  }
  return {};
}

std::optional<std::uint64_t> BatchInput::estimate_rest() const {
  std::uint64_t all = last_number_ + items_.items_ahead();
  if (!has_ended()) {
    struct stat status {};
    if (items_.bytes_read() == 0 || ::fstat(STDIN_FILENO, &status) != 0 || !S_ISREG(status.st_mode))
      return std::nullopt;
    all = static_cast<std::uint64_t>(static_cast<double>(all) * static_cast<double>(status.st_size) /
                                     static_cast<double>(items_.bytes_read()));
  }
  return all - std::min(all, last_number_ + logged_.done_count() - skipped_);
}

}  // namespace bulkhead::client
