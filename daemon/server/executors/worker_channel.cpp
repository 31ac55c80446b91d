#include "server/executors/worker_channel.hpp"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>

#include "base/text.hpp"
#include "base/units.hpp"
#include "os/direct.hpp"
#include "protocol/api.hpp"
#include "protocol/worker_protocol.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kNarrowPipe = 4096;
constexpr int kWidePipe = 1 << 18;
constexpr std::size_t kLongestPacket = 65536;  // A page, of any size. A shorter read would drop the rest.
constexpr int kMostPacketsInATurn = 16;
constexpr std::size_t kEndOfRequest = 2;  // The brace too, since a streaming parser would not wait for the newline.

}  // namespace

Result<os::SharedFds> WorkerChannel::open() {
  os::Pipe input = TRY(os::make_pipe());
  os::Pipe output = TRY(os::make_pipe());
  stdin_ = std::move(input.write_end);
  stdout_ = std::move(output.read_end);
  os::set_nonblocking(stdin_.get());
  os::set_nonblocking(stdout_.get());
  if (::fcntl(output.write_end.get(), F_SETFL, O_DIRECT) != 0) return fail_errno("cannot make a packet pipe");
  probe_ = TRY(PipeOrderProbe::create(stdin_.get(), stdout_.get()));
  stdout_watch_ = std::make_unique<event::Watch>(loop_, stdout_.get(), EPOLLIN, [this](std::uint32_t) { listen(); });
  their_stdin_ = os::SharedFd(std::move(input.read_end));
  return os::SharedFds{their_stdin_, os::SharedFd(std::move(output.write_end))};
}

void WorkerChannel::prepare() {
  probe_.forget();
  if (has_answered() && !stdin_is_wide_) return;
  // To the probe, a pipe that is new, resized or emptied by `retract` looks as if the worker had read it.
  stdin_is_wide_ = false;
  ::fcntl(stdin_.get(), F_SETPIPE_SZ, kNarrowPipe);
  listen();
  probe_.forget();
}

void WorkerChannel::ask(Payload line) {
  request_ = std::move(line);
  written_ = 0;
  asked_ = true;
  write_request();
}

bool WorkerChannel::retract() {
  if (has_answered() || probe_.ask().read || probe_.observation().has_output) return false;
  std::array<char, kNarrowPipe> page;  // NOLINT(*-member-init)
  const iovec space{page.data(), page.size()};
  // Unlike read, this need not make the worker's own end non-blocking.
  const ssize_t count = ::vmsplice(their_stdin_.get(), &space, 1, SPLICE_F_NONBLOCK);
  if (count != static_cast<ssize_t>(written_)) return false;
  written_ = 0;
  asked_ = false;
  stdin_watch_.reset();
  return true;
}

// At most a page goes in until the worker has read that. Then the pipe is widened for the rest.
void WorkerChannel::write_request() {
  std::size_t size = request_.size() - written_;
  if (written_ == 0) {
    if (packets_ > 1 || size > kNarrowPipe) size = std::min(size - kEndOfRequest, kNarrowPipe);
  } else if (!stdin_is_wide_) {
    if (probe_.ask().wrote_first) return static_cast<void>(listen());
    stdin_is_wide_ = size > kNarrowPipe;
    if (stdin_is_wide_) ::fcntl(stdin_.get(), F_SETPIPE_SZ, kWidePipe);
  }
  const ssize_t count = os::direct::write(stdin_.get(), request_.view().substr(written_, size));
  written_ += std::max<ssize_t>(count, 0);
  if (written_ == request_.size() || (count < 0 && errno != EAGAIN)) {
    stdin_watch_.reset();
    request_ = {};
  } else if (!stdin_watch_) {
    stdin_watch_ =
        std::make_unique<event::Watch>(loop_, stdin_.get(), EPOLLOUT, [this](std::uint32_t) { write_request(); });
  }
}

bool WorkerChannel::listen() {
  if (!stdout_watch_) return false;
  const std::size_t checked = line_.size();
  if (checked == 0 && !probe_.ask().has_output) return false;
  const Flow flow = read_packets();
  if (flow == Flow::ended) {
    stdout_watch_.reset();
    listener_.closed_stdout();
  }
  if (line_.size() > checked) judge_line(checked);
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

// The first `checked` bytes hold no newline.
void WorkerChannel::judge_line(std::size_t checked) {
  if (!asked_ || !has_taken_request() || probe_.observation().wrote_first) {
    // The bytes may be an earlier caller's, so they are shown only if there was none.
    out_of_turn_ = true;
    return breach(has_answered() ? "wrote again after it had answered"
                                 : text("printed {} before it read a request", in_quotes(trim(line_))));
  }
  if (line_.size() > protocol::kLongestAnswerLine) {
    return breach("gave an answer past the size limit of " + format_size(api::kLongestCallData));
  }
  const std::size_t newline = line_.find('\n', checked);
  if (newline == std::string::npos) return;
  if (newline + 1 < line_.size()) {
    const auto first = newline > kLongestPacket ? protocol::Answer() : protocol::parse_answer(line_.substr(0, newline));
    return breach(first ? "answered twice" : first.error().message);
  }
  if (stdin_watch_) return breach("answered before it had read the whole request");
  asked_ = false;
  their_stdin_ = {};
  listener_.heard(std::exchange(line_, {}));
}

void WorkerChannel::breach(const std::string& what) {
  stop();
  listener_.breached(what);
}

void WorkerChannel::close_stdin() {
  if (asked_) probe_.ask();
  stdin_watch_.reset();
  stdin_.reset();
}

void WorkerChannel::stop() {
  stdin_watch_.reset();
  stdout_watch_.reset();
}

}  // namespace bulkhead::server
