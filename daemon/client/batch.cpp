#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <map>

#include "base/text.hpp"
#include "client/attached_client.hpp"
#include "client/batch_output.hpp"
#include "client/batch_tally.hpp"
#include "client/commands.hpp"
#include "client/items.hpp"
#include "client/progress_bar.hpp"
#include "client/request.hpp"
#include "client/signals.hpp"
#include "model/item_command.hpp"
#include "os/file.hpp"

namespace bulkhead::client {
namespace {

constexpr std::size_t kItemsInOneFeed = os::kMostFdsInAMessage / 2;
constexpr std::size_t kFdsForEachItem = 6;  // Two pipes, and perhaps two spool files.
constexpr std::size_t kReadAheadForBar = std::size_t{4} << 20U;

struct Item {
  std::string word;
  Instant sent = clock_now();
};

// The daemon says what is wrong with a command that cannot be parsed.
bool has_fixed_program(const Words& argv) {
  const auto command = ItemCommand::parse(argv);
  return command && command->has_fixed_program();
}

bool is_deadline(const protocol::Fault& fault) {
  return fault.name == protocol::error::kExpired || fault.name == protocol::error::kTimedOut;
}

// Feeds the items to the daemon as they are needed, and takes their results.
class Batcher : public AttachedClient {
 public:
  Batcher(Connection connection, api::Batch::In request, const Invocation& invocation)
      : AttachedClient(std::move(connection), *request.token),
        request_(std::move(request)),
        has_fixed_program_(!request_.call && has_fixed_program(request_.argv)),
        is_program_untried_(has_fixed_program_),
        most_open_(std::max<std::size_t>(os::raise_fd_limit() / kFdsForEachItem, 3) - 2),
        input_(invocation.arguments.has("null") ? '\0' : '\n'),
        bar_(::isatty(STDERR_FILENO) != 0 && (!invocation.arguments.has("ungroup") || ::isatty(STDOUT_FILENO) == 0)),
        output_(!invocation.arguments.has("ungroup"), bar_) {}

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
    for (const auto& [index, item] : open_) {
      tell<api::Feed>(
          {.token = token(), .items = {{item.word}}, .first = index, .first_sent_at = wall_time_of(item.sent)});
    }
    sent_last_ = false;
  }

  [[nodiscard]] bool makes_calls() const override { return request_.call; }

  Result<std::optional<Duration>> prepare(std::vector<pollfd>& fds) override {
    TRY(output_.write_some());
    if (!output_.has_backlog()) TRY(feed());  // A slow reader slows the batch.
    output_.prepare(fds);
    const std::size_t read_ahead = bar_.enabled() ? kReadAheadForBar : 2 * Items::kLongest;
    const bool wants_input = !input_.has_ended() && !stops() && input_.buffered() < read_ahead;
    fds.push_back({wants_input ? STDIN_FILENO : -1, POLLIN});
    if (output_.is_writing()) return std::nullopt;
    return bar_.update(progress());
  }

  Result<> on_ready(std::span<const pollfd> fds) override {
    output_.on_ready(fds);
    if (fds.back().revents != 0) read_input();
    return {};
  }

  void read_input() {
    std::array<char, 65536> buffer;  // NOLINT(*-member-init)
    const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
    if (count > 0) input_.add({buffer.data(), static_cast<std::size_t>(count)});
    if (count == 0) input_.end();
    if (count < 0 && errno != EAGAIN) bad_input_ = fail_errno("cannot read stdin").value();
  }

  [[nodiscard]] bool stops() const {
    return bad_input_ || bad_program_ || interruption() || (request_.fail_fast && tally_.failed() > 0);
  }

  // Sends the items that fit the window, several at a time, and says as early as it can that the input has ended.
  Result<> feed() {
    const std::size_t window = std::min(window_, most_open_);
    while (window > 0 && !sent_last_) {
      const bool worth_it = open_.size() + std::clamp<std::size_t>(window / 4, 1, 16) <= window;
      api::Feed::In message{.token = token(), .first = sent_};
      os::SharedFds fds;
      while (worth_it && !stops() && open_.size() < window && message.items.size() < kItemsInOneFeed) {
        auto word = input_.next();
        if (!word) bad_input_ = word.error();
        if (!word || !*word) break;
        if (const auto remark = input_.take_remark()) output_.add_remark(*remark);
        // Without descriptors the daemon asks before it starts the item, which can then still be called off.
        if (request_.attach && !is_program_untried_)
          std::ranges::move(TRY(output_.begin_attempt(sent_)), std::back_inserter(fds));
        message.items.push_back({**word});
        open_[sent_++] = {std::move(**word)};
      }
      // After an interruption the signal ends the batch, and must find it still open.
      sent_last_ = message.last = input_.is_exhausted() || (stops() && !interruption());
      if (message.items.empty() && !message.last) break;
      tell<api::Feed>(message, std::move(fds));
    }
    return {};
  }

  Result<std::optional<int>> on_reply(const protocol::Reply& reply) override {
    if (reply.fault && request_.deadline && is_deadline(*reply.fault)) {
      missed_deadline_ = true;
      return 0;
    }
    const api::Batch::Out out = TRY(Connection::decode<api::Batch>(reply));
    if (out.window) window_ = *out.window;
    if (out.jobs && out.jobs < request_.jobs) remark_on_cap(*out.jobs);
    if (out.held) output_.add_remark(*out.held);
    if (out.spool) output_.expect_further_attempts();
    if (out.attach && open_.contains(*out.attach)) TRY(answer_attach(*out.attach));
    if (out.result && open_.contains(out.result->index)) finish_item(*out.result);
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
  Result<> answer_attach(std::uint64_t index) {
    os::SharedFds fds;
    if (output_.has_streamed_stdout(index)) {
      tally_.add_lost_retry();
    } else if (!bad_program_) {
      fds = TRY(output_.begin_attempt(index));
    }
    tell<api::Attach>({token(), index}, std::move(fds));
    return {};
  }

  void finish_item(const api::ItemResult& result) {
    const Item item = std::move(open_.extract(result.index).mapped());
    output_.finish_item(result.index);
    output_.add_to_stdout(result.stdout.data);
    if (has_fixed_program_ && result.bad_program) {
      bad_program_ = Error{*result.reason, -result.exit_code};
    } else if (result.outcome == Outcome::cancelled && stops()) {
      tally_.add_cancelled(1);
    } else {
      is_program_untried_ = false;
      tally_.add_result(item.word, result, request_.call);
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
    BatchProgress progress{.done = sent_ - open_.size(), .failed = tally_.failed(), .exact = input_.has_ended()};
    const std::uint64_t seen = sent_ + input_.items_ahead();
    struct stat status {};
    if (input_.has_ended()) {
      progress.total = seen;
    } else if (bar_.enabled() && input_.bytes_read() > 0 && ::fstat(STDIN_FILENO, &status) == 0 &&
               S_ISREG(status.st_mode)) {
      progress.total = static_cast<std::uint64_t>(static_cast<double>(seen) * static_cast<double>(status.st_size) /
                                                  static_cast<double>(input_.bytes_read()));
    }
    return progress;
  }

  api::Batch::In request_;
  os::SharedFds folder_ = working_folder();
  bool has_fixed_program_;
  bool is_program_untried_;
  std::optional<Error> bad_program_;
  std::size_t window_ = 0;
  std::size_t most_open_;
  bool has_remarked_on_cap_ = false;
  bool missed_deadline_ = false;

  Items input_;
  std::optional<Error> bad_input_;
  std::map<std::uint64_t, Item> open_;
  std::uint64_t sent_ = 0;
  bool sent_last_ = false;

  ProgressBar bar_;
  BatchOutput output_;
  BatchTally tally_{output_};
};

// `submit`, cron and nohup put /dev/null in place of the input that was meant, which would pass for an empty list.
Result<> check_stdin() {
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

}  // namespace

Result<int> batch(const Invocation& invocation) {
  api::Batch::In request;
  TRY(describe_job(invocation, request));
  if (request.cwd.data.empty() && working_folder().empty()) return fail_errno("cannot find the working folder");
  request.jobs = TRY(invocation.number<unsigned>("jobs", 1, kMostSlots));
  TRY(check_stdin());
  request.fail_fast = invocation.arguments.has("fail-fast");
  request.deadline = TRY(invocation.limit("deadline"));
  request.open = true;
  request.call = invocation.arguments.has("call");
  request.attach = !request.call;

  // The jobs keep the limit that we started with.
  rlimit open_files{};
  ::getrlimit(RLIMIT_NOFILE, &open_files);
  request.open_files = open_files.rlim_cur;
  Connection connection = TRY(invocation.connect());
  if (request.deadline) connection.give_up_at(clock_now() + *request.deadline);
  return Batcher(std::move(connection), std::move(request), invocation).run();
}

}  // namespace bulkhead::client
