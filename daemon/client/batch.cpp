#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "base/text.hpp"
#include "client/attendant.hpp"
#include "client/commands.hpp"
#include "client/items.hpp"
#include "client/outbox.hpp"
#include "client/progress_bar.hpp"
#include "client/request.hpp"
#include "client/signals.hpp"
#include "os/file.hpp"

namespace bulkhead::client {
namespace {

constexpr std::size_t kItemsInOneFeed = os::kMostFdsInAMessage / 2;
constexpr std::size_t kFdsForEachItem = 6;  // Two pipes, and perhaps two spool files.
constexpr std::size_t kReadAheadForBar = std::size_t{4} << 20U;

// One of an item's two streams: held until the item has ended, or else passed straight on.
struct Stream {
  int destination;
  std::optional<Outlet> outlet = {};
  Spool held = {};

  [[nodiscard]] os::SharedFd job_end() const {
    return outlet ? outlet->job_end() : os::SharedFd::borrowed(destination);
  }

  // Whether there was anything.
  Result<bool> take() {
    const std::string bytes = outlet ? outlet->read() : "";
    TRY(held.append(bytes));
    return !bytes.empty();
  }

  Result<> take_all() {
    while (TRY(take())) continue;
    return {};
  }
};

struct Item {
  std::string word;
  Instant sent = clock_now();
  std::array<Stream, 2> streams{Stream{STDOUT_FILENO}, Stream{STDERR_FILENO}};

  [[nodiscard]] os::SharedFds job_ends() const { return {streams[0].job_end(), streams[1].job_end()}; }
};

// Each item writes into pipes of its own that end here, so output crosses no daemon and survives a restart of it.
class Batcher : public Attendant {
 public:
  Batcher(Connection connection, api::Batch::In request, char delimiter, bool grouped, std::size_t fd_limit)
      : Attendant(std::move(connection), *request.token),
        request_(std::move(request)),
        grouped_(grouped),
        most_open_(std::max<std::size_t>(fd_limit / kFdsForEachItem, 3) - 2),
        input_(delimiter),
        bar_(::isatty(STDERR_FILENO) != 0 && (grouped || ::isatty(STDOUT_FILENO) == 0)) {}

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

  Result<std::optional<Duration>> prepare(std::vector<pollfd>& fds) override {
    TRY(outbox_.write_some());
    if (outbox_.empty()) TRY(feed());  // A slow reader slows the batch.
    polled_.clear();
    for (auto& [index, item] : open_) {
      for (Stream& stream : item.streams) {
        if (!stream.outlet) continue;
        fds.push_back({stream.outlet->fd(), POLLIN});
        polled_.push_back(&stream);
      }
    }
    const std::size_t read_ahead = bar_.enabled() ? kReadAheadForBar : 2 * Items::kLongest;
    if (!input_.has_ended() && !stops() && input_.buffered() < read_ahead) fds.push_back({STDIN_FILENO, POLLIN});
    if (outbox_.empty()) return bar_.update(progress());
    fds.push_back({outbox_.next_fd(), POLLOUT});
    return std::nullopt;
  }

  Result<> on_ready(std::span<const pollfd> fds) override {
    for (std::size_t place = 0; place < fds.size(); ++place) {
      if (fds[place].revents == 0) continue;
      if (place < polled_.size()) {
        TRY(polled_[place]->take());
      } else if (fds[place].events == POLLIN) {
        read_input();
      }
    }
    return {};
  }

  void read_input() {
    std::array<char, 65536> buffer;  // NOLINT(*-member-init)
    const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
    if (count > 0) input_.add({buffer.data(), static_cast<std::size_t>(count)});
    if (count == 0) input_.end();
    if (count < 0 && errno != EAGAIN) bad_input_ = fail_errno("cannot read stdin").value();
  }

  [[nodiscard]] bool stops() const { return bad_input_ || interruption() || (request_.fail_fast && failed_ > 0); }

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
        if (const auto remark = input_.take_remark()) remark_on_input(*remark);
        const Item& item = open_[sent_++] = TRY(open_item(std::move(**word)));
        message.items.push_back({item.word});
        for (const Stream& stream : item.streams) fds.push_back(stream.job_end());
      }
      // After an interruption the signal ends the batch, and must find it still open.
      sent_last_ = message.last = input_.is_exhausted() || (stops() && !interruption());
      if (message.items.empty() && !message.last) break;
      tell<api::Feed>(message, std::move(fds));
    }
    return {};
  }

  void remark_on_input(const std::string& remark) {
    bar_.hide();
    complain(remark);
  }

  Result<Item> open_item(std::string word) const {
    Item item{std::move(word)};
    if (grouped_ || spool_) item.streams[0].outlet = TRY(Outlet::open());
    if (grouped_) item.streams[1].outlet = TRY(Outlet::open());
    return item;
  }

  Result<std::optional<int>> on_reply(const wire::Reply& reply) override {
    const api::Batch::Out out = TRY(Connection::decode<api::Batch>(reply));
    if (out.window) window_ = *out.window;
    spool_ = spool_ || out.spool;
    if (out.attach && open_.contains(*out.attach)) TRY(begin_attempt(*out.attach, open_.at(*out.attach)));
    if (out.result && open_.contains(out.result->index))
      TRY(finish_item(*out.result, open_.extract(out.result->index).mapped()));
    if (reply.continues) return std::nullopt;
    return TRY(summarize());
  }

  // Only the last attempt's stdout is passed on, but the stderr of all.
  Result<> begin_attempt(std::uint64_t index, Item& item) {
    if (spool_) item.streams[0] = {STDOUT_FILENO, TRY(Outlet::open())};
    tell<api::Attach>({token(), index}, item.job_ends());
    return {};
  }

  Result<> finish_item(const api::ItemResult& result, Item& item) {
    for (Stream& stream : item.streams) {
      TRY(stream.take_all());
      if (stream.held.size() == 0) continue;
      if (bar_.enabled() && ::isatty(stream.destination) != 0) {
        bar_.hide();
        bar_.set_line_open(!stream.held.ends_a_line());
      }
      outbox_.add(stream.destination, std::move(stream.held));
    }

    ++done_;
    degraded_ += result.degraded ? 1 : 0;
    if (result.exit_code == 0) return {};
    if (result.outcome == Outcome::cancelled && stops()) {
      ++cancelled_;
      return {};
    }
    ++failed_;
    const std::string why = result.reason.value_or(text("exited with status {}", result.exit_code));
    return failures_.append(text("  {}: {}\n", printable(item.word), printable(why)));
  }

  Result<int> summarize() {
    bar_.hide();
    TRY(outbox_.finish());
    cancelled_ += open_.size();  // They were on their way when the batch was called off.
    if (degraded_ > 0) complain(text("the fallback ran for {} of {}", degraded_, count_of(done_, "item")));
    if (failed_ > 0) complain(text("{} of {} failed:", failed_, count_of(done_ + open_.size(), "item")));
    outbox_.add(STDERR_FILENO, std::move(failures_));
    TRY(outbox_.finish());
    if (cancelled_ > 0 || (!bad_input_ && !input_.is_exhausted())) {
      complain(text("cancelled {}{}", count_of(cancelled_, "item"),
                    input_.is_exhausted() ? "" : ", and left the rest of the input"));
    }
    if (interruption()) return signals::status_for(*interruption());
    if (bad_input_) return fail("{}; {} before that ran", bad_input_->message, count_of(sent_, "item"));
    return failed_ + cancelled_ > 0 || !input_.is_exhausted() ? exit_status::kSomeFailed : 0;
  }

  [[nodiscard]] BatchProgress progress() const {
    BatchProgress progress{.done = done_, .failed = failed_, .exact = input_.has_ended()};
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
  bool grouped_;
  bool spool_ = false;
  std::size_t window_ = 0;
  std::size_t most_open_;

  Items input_;
  std::optional<Error> bad_input_;
  std::map<std::uint64_t, Item> open_;
  std::vector<Stream*> polled_;
  std::uint64_t sent_ = 0;
  bool sent_last_ = false;

  std::uint64_t done_ = 0;
  std::uint64_t failed_ = 0;
  std::uint64_t cancelled_ = 0;
  std::uint64_t degraded_ = 0;
  Outbox outbox_;
  Spool failures_;
  ProgressBar bar_;
};

}  // namespace

Result<int> batch(const Invocation& invocation) {
  api::Batch::In request;
  TRY(describe_job(invocation, request));
  if (request.cwd.data.empty() && working_folder().empty()) return fail_errno("cannot find the working folder");
  request.jobs = TRY(invocation.number<unsigned>("jobs", 1, kMostSlots));
  request.fail_fast = invocation.arguments.has("fail-fast");
  request.open = request.attach = true;

  // The jobs keep the limit that we started with.
  rlimit open_files{};
  ::getrlimit(RLIMIT_NOFILE, &open_files);
  request.open_files = open_files.rlim_cur;
  const char delimiter = invocation.arguments.has("null") ? '\0' : '\n';
  return Batcher(TRY(invocation.connect()), std::move(request), delimiter, !invocation.arguments.has("ungroup"),
                 os::raise_fd_limit())
      .attend();
}

}  // namespace bulkhead::client
