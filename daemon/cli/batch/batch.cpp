#include "cli/batch/batch.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <map>

#include "cli/batch/batch_dry_run.hpp"
#include "cli/batch/batch_input.hpp"
#include "cli/batch/batch_output.hpp"
#include "cli/batch/batch_tally.hpp"
#include "cli/client/attached_client.hpp"
#include "cli/client/pipeline.hpp"
#include "cli/client/request.hpp"
#include "cli/client/signals.hpp"
#include "cli/output/progress_bar.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/file.hpp"

namespace bulkhead::client {
namespace {

constexpr std::size_t kItemsInOneFeed = os::kMostFdsInAMessage / 2;
constexpr std::size_t kBytesInOneFeed = std::size_t{1} << 20U;
constexpr std::size_t kReadAheadForBar = std::size_t{4} << 20U;

// It has been sent, and has no result yet.
struct OpenItem {
  Item item;
  Instant sent = clock_now();
  std::optional<unsigned> slot = {};
};

bool is_deadline(const protocol::Fault& fault) {
  return fault.name == protocol::error::kExpired || fault.name == protocol::error::kTimedOut;
}

// Feeds the items to the daemon as they are needed, and takes their results.
class Batcher : public AttachedClient {
 public:
  Batcher(Connection connection, api::Batch::In request, const BatchPlan& plan, LoggedItems logged)
      : AttachedClient(std::move(connection), *request.token),
        request_(std::move(request)),
        plan_(plan),
        is_program_untried_(plan.has_fixed_program()),
        input_(plan, std::move(logged)),
        bar_(::isatty(STDERR_FILENO) != 0 && (plan.style.is_grouped || ::isatty(STDOUT_FILENO) == 0)),
        output_(plan.style, plan.log ? &*plan.log : nullptr, bar_) {}

  // However it ends, the output is passed on and the failures are listed.
  Result<int> run() {
    const Result<int> attended = attend();
    output_.hide_bar();
    if (attended) tally_.add_cancelled(open_.size());  // They were on their way when the batch was called off.
    const Result<> written = write_the_rest();
    if (!attended && !written) complain(written.error().message);
    if (!attended) return with_count(attended.error(), open_.size());
    if (!written) return with_count(written.error(), 0);
    if (bad_program_ && !interruption()) return with_count(*bad_program_, 0);
    if (missed_deadline_ && !interruption()) return report_deadline();

    if (cancelled_by_others_) {
      return with_count({"the batch was " + *cancelled_by_others_, -exit_status::kSomeFailed}, 0);
    }
    if (tally_.cancelled() > 0 || (!bad_input_ && !input_.is_exhausted())) {
      complain(text("cancelled {}{}", count_of(tally_.cancelled(), "item"),
                    input_.is_exhausted() ? "" : ", and left the rest of the input"));
    }
    if (interruption()) return signals::status_for(*interruption());
    if (bad_input_) return fail("{}; {} before that ran", bad_input_->message, count_of(tally_.ran(), "item"));
    return tally_.failed() + tally_.cancelled() > 0 || !input_.is_exhausted() ? exit_status::kSomeFailed : 0;
  }

 private:
  void send_request(std::optional<WallTime> first_sent) override {
    if (first_sent) request_.mark_as_resent(*first_sent);
    ask<api::Batch>(request_, folder_);
    // They go without their pipes, which the daemon asks for if they have yet to start.
    for (const auto& [index, open] : open_) {
      tell<api::Feed>({.token = token(),
                       .items = {{open.item.arguments}},
                       .first = index,
                       .first_sent_at = wall_time_of(open.sent),
                       .slot = open.slot});
    }
    sent_last_ = false;
    pipes_.restart();
  }

  [[nodiscard]] bool makes_calls() const override { return request_.call; }

  Result<std::optional<Duration>> prepare(std::vector<pollfd>& fds) override {
    TRY(output_.write_some());
    if (!output_.has_backlog()) TRY(feed());  // A slow reader slows the batch.
    output_.prepare(fds);
    const std::size_t read_ahead = bar_.enabled() ? kReadAheadForBar : 2 * Items::kLongest;
    const bool wants_input = !stops() && input_.wants_more(read_ahead);
    fds.push_back({wants_input ? STDIN_FILENO : -1, POLLIN});
    if (clock_now() >= pipes_.deadline()) join_pipeline(wants_input);
    const Duration until_next_look = std::max(pipes_.deadline() - clock_now(), 0us);
    if (output_.is_writing() || !bar_.enabled()) return until_next_look;
    return std::min(until_next_look, bar_.update(progress()).value_or(until_next_look));
  }

  void join_pipeline(bool wants_input) {
    const PipeSurvey::BatchState state{.reads_no_input = !wants_input && !input_.has_ended(),
                                       .items_may_block = !request_.call && output_.may_block_items()};
    for (const api::Join::In& join : pipes_.look_for_batch(token(), state)) tell<api::Join>(join);
  }

  Result<> on_ready(std::span<const pollfd> fds) override {
    output_.on_ready(fds);
    if (fds.back().revents == 0) return {};
    if (const Result<> read = input_.read(); !read) bad_input_ = read.error();
    return {};
  }

  [[nodiscard]] bool stops() const {
    return bad_input_ || bad_program_ || cancelled_by_others_ || interruption() ||
           (request_.fail_fast && tally_.failed() > 0);
  }

  // Sends the items that fit the window, several at a time, and says as early as it can that the input has ended.
  Result<> feed() {
    if (window_ == 0 || sent_last_) return {};
    const std::size_t window = std::min(window_, output_.most_open(share_, fd_limit_));
    const bool worth_it = open_.size() < share_ || open_.size() + std::clamp<std::size_t>(window / 4, 1, 16) <= window;
    while (worth_it && !stops() && open_.size() < window) {
      auto item = input_.next();
      for (const std::string& remark : input_.take_remarks()) output_.add_remark(remark);
      if (!item) bad_input_ = item.error();
      if (!item || !*item) break;
      TRY(add_to_feed(std::move(**item)));
    }
    // After an interruption the signal ends the batch, and must find it still open.
    sent_last_ = feed_.message.last = input_.is_exhausted() || (stops() && !interruption());
    if (!feed_.message.items.empty() || sent_last_) send_feed();
    return {};
  }

  // The items of one message are numbered on from its first, so a gap needs another.
  Result<> add_to_feed(Item item) {
    const std::uint64_t index = item.number - 1;
    const std::size_t count = feed_.message.items.size();
    const bool is_full = count == kItemsInOneFeed || feed_.bytes > kBytesInOneFeed;
    if (count > 0 && (is_full || index != *feed_.message.first + count)) send_feed();
    if (feed_.message.items.empty()) feed_.message.first = index;

    output_.add_item(index, plan_.style.is_tagged ? plan_.tag_for(item) : "");
    // Without descriptors the daemon asks before it starts the item. It can then be called off, and we learn its slot.
    if (request_.attach && !is_program_untried_ && !plan_.uses_slot()) {
      std::ranges::move(TRY(output_.begin_attempt(index)), std::back_inserter(feed_.fds));
    }
    feed_.message.items.push_back({item.arguments});
    feed_.bytes += item.arguments.size();
    open_[index] = {std::move(item)};
    ++sent_;
    return {};
  }

  void send_feed() {
    feed_.message.token = token();
    tell<api::Feed>(feed_.message, std::move(feed_.fds));
    feed_ = {};
  }

  void on_remark(const std::string& line) override { output_.add_remark(line); }

  Result<std::optional<int>> on_reply(const protocol::Reply& reply) override {
    if (reply.fault && request_.deadline && is_deadline(*reply.fault)) {
      missed_deadline_ = true;
      return 0;
    }
    api::Batch::Out out = TRY(Connection::decode<api::Batch>(reply));
    if (out.window) window_ = *out.window;
    if (out.jobs) share_ = *out.jobs;
    if (out.jobs && out.jobs < request_.jobs) remark_on_cap(*out.jobs);
    if (out.called_off && !stops()) cancelled_by_others_ = out.called_off;
    if (out.held) output_.add_remark(*out.held);
    if (out.spool) output_.expect_further_attempts();
    if (out.attach && open_.contains(*out.attach)) TRY(answer_attach(*out.attach, out.slot));
    if (out.result && open_.contains(out.result->index)) finish_item(std::move(*out.result));
    if (reply.continues) return std::nullopt;
    return 0;
  }

  void remark_on_cap(unsigned slots) {
    if (has_remarked_on_cap_) return;
    has_remarked_on_cap_ = true;
    output_.add_remark(text("-j {} is more than the pool's concurrency, so at most {} at a time", *request_.jobs,
                            slots == 1 ? "1 item runs" : text("{} items run", slots)));
  }

  // An answer without descriptors calls the attempt off.
  Result<> answer_attach(std::uint64_t index, std::optional<unsigned> slot) {
    open_.at(index).slot = slot;
    os::SharedFds fds;
    if (output_.has_streamed_stdout(index)) {
      tally_.add_lost_retry();
    } else if (!bad_program_) {
      fds = TRY(output_.begin_attempt(index));
    }
    tell<api::Attach>({token(), index}, std::move(fds));
    return {};
  }

  void finish_item(api::ItemResult result) {
    // Only a call's fallback sends its output through the daemon. As in `bulkhead call`, a part of it is no answer.
    if (result.truncated) {
      result.exit_code = exit_status::kOwnError;
      result.reason =
          text("the fallback wrote more than {}, so its output is left out", format_size(api::kLongestCapture));
      result.stdout = {};
    }
    const OpenItem open = std::move(open_.extract(result.index).mapped());
    output_.add_output(result.index, result.stdout.data, result.stderr.data);
    const bool is_late = request_.deadline && clock_now() >= began_ + *request_.deadline;
    output_.finish_item(result.index, plan_.log_entry(open.item, open.slot.value_or(0), result, is_late));
    if (plan_.has_fixed_program() && result.bad_program) {
      bad_program_ = Error{*result.reason, -result.exit_code};
    } else if (result.outcome == Outcome::cancelled && stops()) {
      tally_.add_cancelled(1);
    } else {
      is_program_untried_ = false;
      tally_.add_result(open.item.label(), result, request_.call);
    }
  }

  Result<> write_the_rest() {
    output_.finish_items();
    tally_.report();
    Result<> written = output_.write_all();
    // Where stdout has failed, stderr may still work. After a signal, nothing more is waited for.
    if (!written && written.error().number >= 0) static_cast<void>(output_.write_all());
    return written;
  }

  // A daemon that has been restarted may not know that items have run.
  [[nodiscard]] Failure report_deadline() const {
    const Ending ending = Ending::missed_deadline(*request_.deadline, tally_.ran() > 0);
    Error error{"the batch " + ending.reason, -ending.status};
    if (tally_.cancelled() > 0 || !input_.is_exhausted()) error.message += ", and left the rest of the input";
    return with_count(std::move(error), 0);
  }

  [[nodiscard]] Failure with_count(Error error, std::size_t unfinished) const {
    if (sent_ > 0) error.message += text("; {} ran", count_of(tally_.ran(), "item"));
    if (unfinished > 0)
      error.message += text(", and {} more may have begun, whose output may be cut short", unfinished);
    return Failure(std::move(error));
  }

  [[nodiscard]] BatchProgress progress() const {
    BatchProgress progress{
        .done = sent_ - open_.size() - tally_.cancelled(), .failed = tally_.failed(), .exact = input_.has_ended()};
    if (const auto rest = input_.estimate_rest()) progress.total = sent_ + *rest;
    return progress;
  }

  // A message that is being filled.
  struct Feed {
    api::Feed::In message;
    os::SharedFds fds;
    std::size_t bytes = 0;
  };

  api::Batch::In request_;
  const BatchPlan& plan_;
  Instant began_ = clock_now();
  os::SharedFds folder_ = working_folder();
  bool is_program_untried_;
  std::optional<Error> bad_program_;
  std::size_t window_ = 0;
  std::size_t share_ = 0;
  std::size_t fd_limit_ = os::raise_fd_limit();
  bool has_remarked_on_cap_ = false;
  bool missed_deadline_ = false;
  std::optional<std::string> cancelled_by_others_;

  BatchInput input_;
  std::optional<Error> bad_input_;
  std::map<std::uint64_t, OpenItem> open_;
  Feed feed_;
  std::uint64_t sent_ = 0;
  bool sent_last_ = false;
  PipeSurvey pipes_;

  ProgressBar bar_;
  BatchOutput output_;
  BatchTally tally_{output_};
};

}  // namespace

Result<int> batch(const Invocation& invocation) {
  BatchPlan plan = TRY(BatchPlan::from(invocation));
  api::Batch::In request;
  TRY(describe_job(invocation, request));
  if (request.cwd.data.empty() && working_folder().empty()) return fail_errno("cannot find the working folder");
  TRY(BatchInput::check_stdin(invocation.arguments.operands()));
  request.jobs = plan.jobs;
  if (invocation.arguments.has("replace")) request.replace = plan.syntax.placeholder;
  if (plan.syntax.max_args != 1) request.max_args = plan.syntax.max_args;
  if (plan.syntax.allows_code && plan.command && plan.command->pastes_into_code()) request.quote = true;
  request.fail_fast = invocation.arguments.has("fail-fast");
  request.deadline = TRY(invocation.limit("deadline"));
  request.open = true;
  request.call = invocation.arguments.has("call");
  request.attach = !request.call;
  if (invocation.arguments.has("dry-run")) return dry_run(plan);

  // The jobs keep the limit that we started with.
  rlimit open_files{};
  ::getrlimit(RLIMIT_NOFILE, &open_files);
  request.open_files = open_files.rlim_cur;
  Connection connection = TRY(invocation.connect());
  if (request.deadline) connection.give_up_at(clock_now() + *request.deadline);
  LoggedItems logged = plan.log ? TRY(plan.log->open()) : LoggedItems();
  return Batcher(std::move(connection), std::move(request), plan, std::move(logged)).run();
}

}  // namespace bulkhead::client
