#include "bulkheadd/workers/worker_stderr.hpp"

#include <unistd.h>

#include <array>

#include "common/base/text.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kReadSize = 65536;
constexpr std::size_t kLongestStderrLine = 1000;

// After a full read. It caps a flood at a few megabytes a second, which costs the loop next to nothing.
constexpr Duration kStderrPause = 10ms;

}  // namespace

WorkerStderr::WorkerStderr(event::Loop& loop, OnLine on_line)
    : loop_(loop), on_line_(std::move(on_line)), pause_(loop, [this] {
        if (watch_) watch_->set_events(EPOLLIN);
      }) {}

Result<os::SharedFd> WorkerStderr::open() {
  os::Pipe pipe = TRY(os::make_pipe());
  os::set_nonblocking(pipe.read_end.get());
  take_over(os::SharedFd(std::move(pipe.read_end)), {});
  return os::SharedFd(std::move(pipe.write_end));
}

void WorkerStderr::take_over(os::SharedFd pipe, std::string_view start) {
  pipe_ = std::move(pipe);
  watch_ = std::make_unique<event::Watch>(loop_, pipe_.get(), EPOLLIN, [this](std::uint32_t) { read(); });
  take(start);
}

bool WorkerStderr::read() {
  std::array<char, kReadSize> buffer;  // NOLINT(*-member-init)
  const ssize_t count = ::read(pipe_.get(), buffer.data(), buffer.size());
  if (count == 0) watch_.reset();
  if (count <= 0) return false;
  if (count > std::ssize(buffer) / 16) {
    watch_->set_events(0);
    pause_.set_after(kStderrPause);
  }
  take({buffer.data(), static_cast<std::size_t>(count)});
  return true;
}

void WorkerStderr::take(std::string_view bytes) {
  tail_ += bytes;
  if (tail_.size() > kLongestStderrLine) tail_.replace(0, tail_.size() - kLongestStderrLine + 3, "...");
  for (std::size_t newline = 0; newline != std::string::npos; bytes.remove_prefix(newline + 1)) {
    newline = bytes.find('\n');
    line_ += bytes.substr(0, std::min(newline, kLongestStderrLine + 1 - line_.size()));
    if (newline != std::string::npos) pass_on_line();
  }
}

void WorkerStderr::pass_on_line() {
  on_line_(shorten(line_, kLongestStderrLine));
  line_.clear();
}

void WorkerStderr::catch_up() {
  if (watch_ && !pause_.is_set()) read();
}

void WorkerStderr::close() {
  constexpr int kMostReads = 32;  // More than a pipe holds, in case a process outside keeps it open.
  for (int reads = 0; reads < kMostReads && watch_ && read();) ++reads;
  if (!line_.empty()) pass_on_line();
  watch_.reset();
}

}  // namespace bulkhead::server
