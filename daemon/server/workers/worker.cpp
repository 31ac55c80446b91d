#include "server/workers/worker.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>

#include "base/text.hpp"
#include "base/units.hpp"
#include "wire/api.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kReadSize = 65536;
constexpr int kWidePipe = 1 << 18;
constexpr std::size_t kLongestStderrLine = 1000;
constexpr Duration kFarewell = 1s;

// After a full read of stderr. It caps a flood at a few megabytes a second, which costs the loop next to nothing.
constexpr Duration kStderrPause = 10ms;

Ending worker_failed(const std::string& what) { return Ending::decided(Outcome::failed, "the worker " + what); }

}  // namespace

Worker::Worker(const Context& context, os::Background& parser, Foreman& foreman)
    : context_(context),
      parser_(parser),
      foreman_(foreman),
      timer_(context.loop, [this] { on_timer(); }),
      stderr_timer_(context.loop, [this] {
        if (stderr_watch_) stderr_watch_->set_events(EPOLLIN);
      }) {}

Result<> Worker::start(const PoolSpec& pool, const WorkerSpec& spec) {
  os::SharedFds theirs;
  for (os::Fd* ours : {&stdin_, &stdout_, &stderr_}) {
    os::Pipe pipe = TRY(os::make_pipe());
    if (ours == &stdin_) std::swap(pipe.read_end, pipe.write_end);
    *ours = std::move(pipe.read_end);
    os::set_nonblocking(ours->get());
    theirs.emplace_back(std::move(pipe.write_end));
  }
  their_stdin_ = theirs.front();
  witness_ = TRY(Witness::create(stdin_.get(), stdout_.get()));
  stdout_watch_ =
      std::make_unique<sd::Watch>(context_.loop, stdout_.get(), EPOLLIN, [this](std::uint32_t) { read_stdout(); });
  stderr_watch_ =
      std::make_unique<sd::Watch>(context_.loop, stderr_.get(), EPOLLIN, [this](std::uint32_t) { read_stderr(); });

  Surroundings surroundings{.identity = spec.identity, .env = minimal_environment({spec.user, spec.home})};
  surroundings.env.add("BULKHEAD_SOCKET=" + context_.socket_path);
  surroundings.env.add("BULKHEAD_POOL=" + pool.name);
  id_ = context_.keeper.launch_helper({.compartment = pool_compartment(pool.name),
                                       .argv = spec.command,
                                       .surroundings = std::move(surroundings),
                                       .kill_grace = pool.kill_grace},
                                      std::move(theirs),
                                      [self = shared_from_this()](const keeper::Ended& ended) { self->on_end(ended); });
  return {};
}

bool Worker::is_ready() {
  if (!leaving_ && witness_->ask() == Witness::First::write) read_stdout();
  return !leaving_;
}

void Worker::ask(const std::string& input) {
  request_ = wire::request_line(input);
  written_ = 0;
  asked_ = true;
  taken_ = false;
  if (std::exchange(pipe_is_wide_, false)) ::fcntl(stdin_.get(), F_SETPIPE_SZ, Witness::kPageSize);
  write_request();
}

bool Worker::retract() {
  if (!their_stdin_ || leaving_ || !note_order() || taken_) return false;
  std::array<char, Witness::kPageSize> page;  // NOLINT(*-member-init)
  const iovec space{page.data(), page.size()};
  // Unlike read, this need not make the worker's own end non-blocking.
  const ssize_t count = ::vmsplice(their_stdin_.get(), &space, 1, SPLICE_F_NONBLOCK);
  if (witness_->ask() == Witness::First::write || count != static_cast<ssize_t>(written_)) return false;
  asked_ = false;
  stdin_watch_.reset();
  return true;
}

// Whether all is in order so far.
bool Worker::note_order() {
  const Witness::First first = taken_ ? Witness::First::read : witness_->ask();
  taken_ = first == Witness::First::read;
  return first != Witness::First::write;
}

// Only the first page goes in until the worker has read that. Then the pipe is widened for the rest.
void Worker::write_request() {
  if (written_ > 0 && !pipe_is_wide_) {
    if (!note_order()) return static_cast<void>(read_stdout());
    pipe_is_wide_ = true;
    ::fcntl(stdin_.get(), F_SETPIPE_SZ, kWidePipe);
  }
  const std::size_t size = std::min(request_.size() - written_, pipe_is_wide_ ? SIZE_MAX : Witness::kPageSize);
  const ssize_t count = ::write(stdin_.get(), &request_[written_], size);
  written_ += std::max<ssize_t>(count, 0);
  if (written_ == request_.size() || (count < 0 && errno != EAGAIN)) {
    stdin_watch_.reset();
    if (request_.size() > kReadSize) std::string().swap(request_);
  } else if (!stdin_watch_) {
    stdin_watch_ =
        std::make_unique<sd::Watch>(context_.loop, stdin_.get(), EPOLLOUT, [this](std::uint32_t) { write_request(); });
  }
}

// Whether there may be more to read.
bool Worker::read_stdout() {
  const bool in_turn = asked_ && note_order() && taken_;
  std::array<char, kReadSize> buffer;  // NOLINT(*-member-init)
  const ssize_t count = ::read(stdout_.get(), buffer.data(), buffer.size());
  if (count == 0) {
    stdout_watch_.reset();
    retire();  // It is probably exiting, and its status will say more than we could.
  }
  if (count <= 0) return false;

  const std::string_view bytes(buffer.data(), count);
  const std::size_t newline = bytes.find('\n');
  line_ += bytes;
  if (!in_turn) {
    // The bytes may be an earlier caller's, so they are shown only if there was none.
    out_of_turn_ = true;
    violate(answers_ > 0 ? "wrote again after it had answered"
                         : text("printed {} before it read a request", in_quotes(trim(bytes))));
  } else if (line_.size() > wire::kLongestAnswerLine) {
    violate("gave an answer past the size limit of " + format_size(api::kLongestCallData));
  } else if (newline != std::string::npos && newline + 1 < bytes.size()) {
    const auto first =
        wire::parse_answer(line_.size() > kReadSize ? R"({"output":""})" : line_.substr(0, line_.find('\n')));
    violate(first ? "answered twice" : first.error().message);
  } else if (newline != std::string::npos && stdin_watch_) {
    violate("answered before it had read the whole request");
  } else if (newline != std::string::npos && line_.size() <= kReadSize) {
    asked_ = false;
    take_answer(wire::parse_answer(trim(std::exchange(line_, {}))));
  } else if (newline != std::string::npos) {
    asked_ = false;
    parsing_ = true;
    context_.loop.offload(
        parser_, [line = std::exchange(line_, {})] { return wire::parse_answer(trim(line)); },
        [self = shared_from_this()](Result<wire::Answer> answer) { self->take_answer(std::move(answer)); });
  }
  return stdout_watch_ != nullptr;
}

void Worker::take_answer(Result<wire::Answer> answer) {
  parsing_ = false;
  if (!answer) violate(answer.error().message);
  if (!verdict_) {
    ++answers_;
    their_stdin_ = {};
    foreman_.answered(*this, std::move(*answer));
  }
  if (end_) report_end();
}

bool Worker::read_stderr() {
  std::array<char, kReadSize> buffer;  // NOLINT(*-member-init)
  const ssize_t count = ::read(stderr_.get(), buffer.data(), buffer.size());
  if (count == 0) stderr_watch_.reset();
  if (count <= 0) return false;
  if (count > std::ssize(buffer) / 16) {
    stderr_watch_->set_events(0);
    stderr_timer_.set_after(kStderrPause);
  }

  std::string_view bytes(buffer.data(), count);
  stderr_tail_ += bytes;
  stderr_tail_.erase(0, stderr_tail_.size() - std::min(stderr_tail_.size(), kLongestStderrLine));
  for (std::size_t newline = 0; newline != std::string::npos; bytes.remove_prefix(newline + 1)) {
    newline = bytes.find('\n');
    stderr_line_ += bytes.substr(0, std::min(newline, kLongestStderrLine - stderr_line_.size()));
    if (newline != std::string::npos) foreman_.wrote_to_stderr(std::exchange(stderr_line_, {}));
  }
  return true;
}

void Worker::violate(const std::string& what) { kill(worker_failed(what)); }

void Worker::kill(Ending ending) {
  if (verdict_) return;
  verdict_ = std::move(ending);
  leaving_ = true;
  stdin_watch_.reset();
  stdout_watch_.reset();
  set_alarm(kNever);
  context_.keeper.send(keeper::Stop{id_, *verdict_, true});
}

void Worker::retire() {
  if (std::exchange(leaving_, true)) return;
  if (asked_) note_order();
  stdin_watch_.reset();
  stdin_.reset();
  farewell_ = clock_now() + kFarewell;
  timer_.set_no_later_than(farewell_);
}

void Worker::set_alarm(Instant when) {
  alarm_ = when;
  timer_.set_no_later_than(when);
}

void Worker::on_timer() {
  const Instant now = clock_now();
  if (now >= farewell_) {
    farewell_ = kNever;
    context_.keeper.send(keeper::Stop{id_, worker_failed("closed its stdout")});
  }
  if (now >= alarm_) {
    alarm_ = kNever;
    foreman_.alarm_rang(*this);
  }
  timer_.set_no_later_than(std::min(alarm_, farewell_));
}

void Worker::on_end(const keeper::Ended& ended) {
  constexpr int kMostReads = 32;  // More than a pipe holds, in case a process outside keeps it open.
  if (asked_) note_order();
  leaving_ = true;
  for (int reads = 0; reads < kMostReads && stdout_watch_ && read_stdout();)
    ++reads;  // It may have answered, and exited.
  for (int reads = 0; reads < kMostReads && stderr_watch_ && read_stderr();) ++reads;
  if (!stderr_line_.empty()) foreman_.wrote_to_stderr(stderr_line_);
  stdin_watch_.reset();
  stdout_watch_.reset();
  stderr_watch_.reset();
  alarm_ = farewell_ = kNever;
  end_ = ended.ending;
  if (!parsing_) report_end();
}

void Worker::report_end() {
  const Outcome outcome = end_->outcome;
  if (verdict_) return foreman_.gone(*this, *verdict_);
  if (outcome == Outcome::not_started) return foreman_.gone(*this, worker_failed("did not start: " + end_->reason));
  foreman_.gone(*this, end_->reason.empty() ? worker_failed(describe(*end_) + " without an answer") : *end_);
}

}  // namespace bulkhead::server
