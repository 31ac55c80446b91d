#include "server/executors/worker.hpp"

#include <unistd.h>

#include <array>

#include "base/text.hpp"
#include "server/rpc/users.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kReadSize = 65536;
constexpr std::size_t kLongestStderrLine = 1000;
constexpr Duration kFarewell = 1s;

// After a full read of stderr. It caps a flood at a few megabytes a second, which costs the loop next to nothing.
constexpr Duration kStderrPause = 10ms;

Ending worker_failed(const std::string& what) { return Ending::decided(Outcome::failed, "the worker " + what); }

}  // namespace

Worker::Worker(const Services& services, Observer& observer)
    : services_(services),
      observer_(observer),
      channel_(services.loop, *this),
      timer_(services.loop, [this] { on_timer(); }),
      stderr_timer_(services.loop, [this] {
        if (stderr_watch_) stderr_watch_->set_events(EPOLLIN);
      }) {}

Result<> Worker::start(const PoolSpec& pool, const WorkerSpec& spec) {
  os::SharedFds theirs = TRY(channel_.open());
  os::Pipe errors = TRY(os::make_pipe());
  theirs.emplace_back(std::move(errors.write_end));
  stderr_ = std::move(errors.read_end);
  os::set_nonblocking(stderr_.get());
  stderr_watch_ =
      std::make_unique<event::Watch>(services_.loop, stderr_.get(), EPOLLIN, [this](std::uint32_t) { read_stderr(); });

  ExecContext context{.identity = spec.identity, .env = minimal_environment({spec.user, spec.home})};
  context.env.add("BULKHEAD_SOCKET=" + services_.socket);
  context.env.add("BULKHEAD_POOL=" + pool.name);
  id_ = services_.keeper.launch_helper(
      {.cgroup = cgroup_of_pool(pool.name),
       .argv = spec.command,
       .context = std::move(context),
       .kill_grace = pool.kill_grace},
      std::move(theirs), [self = shared_from_this()](const keeper::Ended& ended) { self->on_end(ended); });
  return {};
}

bool Worker::is_ready() {
  if (!leaving_) channel_.prepare();
  return !leaving_;
}

void Worker::heard(std::string line) {
  if (line.size() <= kMostBytesOnALoop) return take_answer(protocol::parse_answer(trim(line)));
  parsing_ = true;
  services_.loop.offload(
      services_.parser, [line = std::move(line)] { return protocol::parse_answer(trim(line)); },
      [self = shared_from_this()](Result<protocol::Answer> answer) { self->take_answer(std::move(answer)); });
}

void Worker::breached(const std::string& what) { kill(worker_failed(what)); }

// It is probably exiting, and its status will say more than we could.
void Worker::closed_stdout() { retire(); }

void Worker::take_answer(Result<protocol::Answer> answer) {
  parsing_ = false;
  if (!answer) breached(answer.error().message);
  if (!verdict_) {
    ++answers_;
    observer_.answered(*this, std::move(*answer));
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
  if (stderr_tail_.size() > kLongestStderrLine)
    stderr_tail_.replace(0, stderr_tail_.size() - kLongestStderrLine + 3, "...");
  for (std::size_t newline = 0; newline != std::string::npos; bytes.remove_prefix(newline + 1)) {
    newline = bytes.find('\n');
    stderr_line_ += bytes.substr(0, std::min(newline, kLongestStderrLine + 1 - stderr_line_.size()));
    if (newline != std::string::npos) pass_on_stderr_line();
  }
  return true;
}

void Worker::pass_on_stderr_line() {
  observer_.wrote_to_stderr(shorten(stderr_line_, kLongestStderrLine));
  stderr_line_.clear();
}

void Worker::kill(Ending ending) {
  if (verdict_) return;
  verdict_ = std::move(ending);
  leaving_ = true;
  channel_.stop();
  set_alarm(kNever);
  services_.keeper.send(keeper::Stop{id_, *verdict_, true});
}

void Worker::retire() {
  if (std::exchange(leaving_, true)) return;
  channel_.close_stdin();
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
    services_.keeper.send(keeper::Stop{id_, worker_failed("closed its stdout")});
  }
  if (now >= alarm_) {
    alarm_ = kNever;
    observer_.alarm_rang(*this);
  }
  timer_.set_no_later_than(std::min(alarm_, farewell_));
}

void Worker::on_end(const keeper::Ended& ended) {
  constexpr int kMostReads = 32;  // More than a pipe holds, in case a process outside keeps it open.
  leaving_ = true;
  for (int reads = 0; reads < kMostReads && channel_.listen();) ++reads;  // It may have answered, and exited.
  for (int reads = 0; reads < kMostReads && stderr_watch_ && read_stderr();) ++reads;
  if (!stderr_line_.empty()) pass_on_stderr_line();
  if (ended.usage.leftovers) observer_.wrote_to_stderr(ended.usage.leftovers->description);
  channel_.stop();
  stderr_watch_.reset();
  alarm_ = farewell_ = kNever;
  end_ = ended.ending;
  if (!parsing_) report_end();
}

void Worker::report_end() {
  const Outcome outcome = end_->outcome;
  if (verdict_) return observer_.gone(*this, *verdict_);
  if (outcome == Outcome::not_started) return observer_.gone(*this, worker_failed("did not start: " + end_->reason));
  observer_.gone(*this, end_->reason.empty() ? worker_failed(describe(*end_) + " without an answer") : *end_);
}

}  // namespace bulkhead::server
