#include "bulkheadd/workers/worker_channel.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/os/direct.hpp"
#include "common/os/file.hpp"
#include "common/protocol/api.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kNarrowPipe = 4096;
constexpr int kUsualPipe = 1 << 16;
constexpr int kWidePipe = 1 << 18;
constexpr std::size_t kLongestPacket = 65536;  // A page, of any size. A shorter read would drop the rest.
constexpr int kMostPacketsInATurn = 16;
constexpr std::size_t kEndOfRequest = 2;  // The brace too, since a streaming parser would not wait for the newline.

// Reading one byte of a packet drops the rest, so that is tried on a copy of the first two.
bool begins_with_a_packet(int pipe) {
  Result<os::Pipe> copy = os::make_pipe();
  if (!copy || ::tee(pipe, copy->write_end.get(), 2, SPLICE_F_NONBLOCK) != 2) return false;
  copy->write_end.reset();
  std::array<char, 1> byte{};
  return os::direct::read(copy->read_end.get(), byte) == 1 && os::direct::read(copy->read_end.get(), byte) == 0;
}

}  // namespace

Result<os::SharedFds> WorkerChannel::open() {
  os::Pipe input = TRY(os::make_pipe());
  os::Pipe output = TRY(os::make_pipe());
  stdin_ = os::SharedFd(std::move(input.write_end));
  stdout_ = os::SharedFd(std::move(output.read_end));
  os::set_nonblocking(stdin_.get());
  os::set_nonblocking(stdout_.get());
  if (::fcntl(output.write_end.get(), F_SETFL, O_DIRECT) != 0) return fail_errno("cannot make a packet pipe");

  // One byte fills a pipe of one page, so it becomes writable again only when the worker has read that.
  ::fcntl(stdin_.get(), F_SETPIPE_SZ, kNarrowPipe);
  TRY(os::write_all(stdin_.get(), protocol::kReadinessProbe));
  probe_ = TRY(PipeOrderProbe::create(stdin_.get(), stdout_.get()));
  stdin_watch_ = std::make_unique<event::Watch>(loop_, stdin_.get(), EPOLLOUT,
                                                [this](std::uint32_t events) { take_readiness(events); });
  watch_stdout();
  workers_stdout_ = os::SharedFd(std::move(output.write_end));
  return os::SharedFds{os::SharedFd(std::move(input.read_end)), workers_stdout_};
}

Result<std::string> WorkerChannel::offer_private_pipes(const std::string& socket) {
  offer_ = TRY(WorkerPipes::make(socket, stdin_.get(), stdout_.get()));
  offer_watch_ = std::make_unique<event::Watch>(loop_, offer_->answers().get(), EPOLLIN, [this](std::uint32_t) {
    if (!take_private_greeting()) withdraw_offer();
  });
  return offer_->folder();
}

void WorkerChannel::withdraw_offer() {
  offer_watch_.reset();
  offer_.reset();
}

// Whether the worker has written to the pipes that are on offer.
bool WorkerChannel::take_private_greeting() {
  if (!offer_) return false;
  std::string line(kNarrowPipe, '\0');
  line.resize(std::max<ssize_t>(os::direct::read(offer_->answers().get(), line), 0));
  if (line.empty()) return false;
  auto probe = PipeOrderProbe::create(offer_->requests().get(), offer_->answers().get());
  if (!probe || !protocol::is_greeting(trim(line))) {
    breach(probe ? "did not begin with a greeting on its private pipes" : "is of no use: " + probe.error().message);
    return true;
  }

  stdin_watch_.reset();
  give_up_stdout();
  stdin_ = offer_->requests();
  stdout_ = offer_->answers();
  note_greeting(trim(line));
  narrow_stdin();
  probe_ = std::move(*probe);
  probe_.ask();
  probe_.forget();
  watch_stdout();
  if (!std::exchange(is_ready_, true)) {
    listener_.became_ready();
  } else if (asked_) {  // It only seemed ready, because a child of it reads the stdin that they share.
    ask(std::exchange(request_, {}));
  }
  return true;
}

void WorkerChannel::give_up_stdout() {
  if (!stdout_) return;
  stdout_watch_.reset();
  // In packets, each print would take a turn of the loop.
  if (const os::SharedFd end = std::exchange(workers_stdout_, {})) {
    ::fcntl(end.get(), F_SETFL, ::fcntl(end.get(), F_GETFL) & ~O_DIRECT);
  }
  listener_.gave_up_stdout(std::exchange(stdout_, {}), std::exchange(line_, {}));
}

void WorkerChannel::watch_stdout() {
  stdout_watch_ = std::make_unique<event::Watch>(loop_, stdout_.get(), EPOLLIN, [this](std::uint32_t) { listen(); });
}

void WorkerChannel::take_readiness(std::uint32_t events) {
  listen();  // It may have greeted, or printed something else.
  if (take_private_greeting() || !stdin_watch_ || is_ready_) return;
  stdin_watch_.reset();
  workers_stdout_ = {};
  if (events != EPOLLOUT) return listener_.closed_a_pipe();
  if (!stdout_) {
    out_of_turn_ = true;
    return breach(text("printed {} before it read a request", early_print_));
  }
  is_ready_ = true;
  listener_.became_ready();
}

void WorkerChannel::prepare() {
  probe_.forget();
  written_ = 0;
  has_payload_ = false;
  if (!stdin_is_wide_) return;
  // To the probe, a pipe that is resized looks as if the worker had read it.
  narrow_stdin();
  listen();
  probe_.forget();
}

void WorkerChannel::ask(std::string line) {
  request_ = std::move(line);
  written_ = 0;
  asked_ = true;
  write_request();
}

void WorkerChannel::widen_stdin() {
  stdin_is_wide_ = true;
  ::fcntl(stdin_.get(), F_SETPIPE_SZ, kWidePipe);
}

void WorkerChannel::narrow_stdin() {
  stdin_is_wide_ = false;
  ::fcntl(stdin_.get(), F_SETPIPE_SZ, kNarrowPipe);
}

// At most a page goes in until the worker has read that. Then the pipe is widened for the rest.
void WorkerChannel::write_request() {
  std::size_t size = request_.size() - written_;
  if (written_ == 0) {
    const bool may_report_late = is_plain() && (packets_ > 1 || !writes_packets_);
    if (may_report_late || size > kNarrowPipe) size = std::min(size - kEndOfRequest, kNarrowPipe);
  } else if (!stdin_is_wide_) {
    if (probe_.ask().wrote_first && is_plain()) return static_cast<void>(listen());
    if (size > kNarrowPipe) widen_stdin();
  }
  const ssize_t count = os::direct::write(stdin_.get(), std::string_view(request_).substr(written_, size));
  written_ += std::max<ssize_t>(count, 0);
  if (written_ == request_.size() || (count < 0 && errno != EAGAIN)) {
    stdin_watch_.reset();
    if (!offer_) std::string().swap(request_);
  } else if (!stdin_watch_) {
    stdin_watch_ =
        std::make_unique<event::Watch>(loop_, stdin_.get(), EPOLLOUT, [this](std::uint32_t) { write_request(); });
  }
}

// The line goes in at once, since the wide pipe has room for it whatever the narrow one held.
os::SharedFd WorkerChannel::lend_stdin(std::string line) {
  if (!stdin_) return {};
  widen_stdin();
  ask(std::move(line));
  has_payload_ = stdin_is_lent_ = true;
  return stdin_;
}

void WorkerChannel::take_back_stdin(std::string_view end) {
  stdin_is_lent_ = false;
  ask(std::string(end));
}

os::SharedFd WorkerChannel::lend_stdout() {
  stdout_watch_.reset();
  ::fcntl(stdout_.get(), F_SETPIPE_SZ, kWidePipe);
  return stdout_;
}

void WorkerChannel::take_back_stdout(std::string behind, const std::string& end_mark, os::Task when_whole) {
  ::fcntl(stdout_.get(), F_SETPIPE_SZ, kUsualPipe);  // The kernel limits the room in all of a user's pipes together.
  watch_stdout();
  output_end_ = {end_mark.empty() ? "" : end_mark + '\n', std::move(when_whole)};
  line_ = std::move(behind);
  if (!line_.empty()) return judge_output_end();
  if (!end_mark.empty() || !stdin_) return;

  narrow_stdin();
  static_cast<void>(os::direct::write(stdin_.get(), protocol::kReadinessProbe));
  stdin_watch_ = std::make_unique<event::Watch>(loop_, stdin_.get(), EPOLLOUT, [this](std::uint32_t events) {
    stdin_watch_.reset();
    listen();
    if (events != EPOLLOUT) return listener_.closed_a_pipe();
    note_all_written();
  });
}

void WorkerChannel::note_all_written() {
  if (output_end_) judge_output_end();
}

void WorkerChannel::judge_output_end() {
  if (!output_end_->expected.starts_with(line_)) {
    return breach("wrote more than its answer; does a child or a thread of it write to its stdout?");
  }
  if (line_ != output_end_->expected) return;
  line_.clear();
  std::exchange(output_end_, std::nullopt)->when_whole();
}

bool WorkerChannel::listen() {
  if (take_private_greeting() || !stdout_watch_) return false;
  const std::size_t checked = line_.size();
  if (checked == 0 && !probe_.ask().has_output) return false;
  if (checked == 0 && !has_answered_) writes_packets_ = begins_with_a_packet(stdout_.get());
  const Flow flow = read_packets();
  if (flow == Flow::ended) {
    stdout_watch_.reset();
    listener_.closed_a_pipe();
  }
  if (line_.size() > checked) output_end_ ? judge_output_end() : judge_line(checked);
  return flow == Flow::goes_on;
}

WorkerChannel::Flow WorkerChannel::read_packets() {
  std::array<char, kLongestPacket> packet;  // NOLINT(*-member-init)
  for (int reads = 1;; ++reads) {
    const ssize_t count = os::direct::read(stdout_.get(), packet);
    if (count <= 0) return count == 0 ? Flow::ended : Flow::paused;
    const bool was_whole = line_.ends_with('\n');
    packets_ = line_.empty() ? 1 : packets_ + 1;
    line_.append(packet.data(), count);
    // A line is judged only together with anything that stands behind it.
    const bool is_whole = !was_whole && line_.ends_with('\n');
    if (is_whole && !probe_.ask().has_output) return Flow::paused;
    if (!is_whole && (was_whole || reads >= kMostPacketsInATurn)) return Flow::goes_on;
  }
}

// Behind a wrapper such as ssh, which reads at once, the greeting may come after the first request.
bool WorkerChannel::take_greeting() {
  if (has_answered_ || !is_plain()) return false;
  const std::size_t newline = std::string_view(line_).substr(0, kNarrowPipe).find('\n');
  if (newline == std::string::npos || !protocol::is_greeting(line_.substr(0, newline))) return false;
  note_greeting(line_.substr(0, newline));
  line_.erase(0, newline + 1);
  return true;
}

void WorkerChannel::note_greeting(std::string_view line) {
  dialect_ = protocol::Dialect::payloads;
  if (protocol::asks_for_end_mark(line)) end_mark_ = text("{:016x}", os::random_number());
  withdraw_offer();
}

// The first `checked` bytes hold no newline.
void WorkerChannel::judge_line(std::size_t checked) {
  if (checked == 0 && take_greeting() && line_.empty()) return;
  if (!is_ready_) {  // That does no harm if it goes on to use its private pipes.
    early_print_ = in_quotes(trim(line_));
    return give_up_stdout();
  }
  if (!asked_ || (is_plain() && (!has_taken_request() || probe_.observation().wrote_first))) {
    // The bytes may be an earlier caller's, so they are shown only if there was none.
    out_of_turn_ = true;
    return breach(has_answered_ ? "wrote again after it had answered"
                                : text("printed {} before it read a request", in_quotes(trim(line_))));
  }
  if (line_.size() > protocol::kLongestAnswerLine) {
    return breach("gave an answer past the size limit of " + format_size(api::kLongestCallData));
  }
  const std::size_t newline = line_.find('\n', checked);
  if (newline == std::string::npos) return;
  if (is_plain() && newline + 1 < line_.size()) {
    if (newline > kLongestPacket) return breach("answered twice");
    const auto first = protocol::parse_answer(line_.substr(0, newline), dialect_);
    return breach(first ? "answered twice" : first.error().message);
  }
  if (stdin_watch_ || stdin_is_lent_) return breach("answered before it had read the whole request");
  asked_ = false;
  has_answered_ = true;
  withdraw_offer();
  std::string().swap(request_);
  std::string behind = line_.substr(newline + 1);
  line_.resize(newline);
  listener_.heard(std::exchange(line_, {}), std::move(behind));
}

void WorkerChannel::breach(const std::string& what) {
  stop();
  listener_.breached(what);
}

void WorkerChannel::close_stdin() {
  if (asked_) probe_.ask();
  stdin_watch_.reset();
  stdin_ = {};
  withdraw_offer();
}

void WorkerChannel::stop() {
  withdraw_offer();
  output_end_.reset();
  stdin_watch_.reset();
  stdout_watch_.reset();
}

}  // namespace bulkhead::server
