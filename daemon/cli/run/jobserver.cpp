#include "cli/run/jobserver.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "common/base/text.hpp"
#include "common/os/file.hpp"

namespace bulkhead::client {
namespace {

// While others wait, a build that has no use for a token keeps a slot idle for this part of the time.
constexpr Duration kTimeToTakeAToken = 10ms;
constexpr Duration kRestAfterAnUnusedToken = 100ms;
constexpr std::size_t kMostUnwrittenTokens = 65536;  // Then the build's writes block, as on a full pipe.

bool sets_jobs(std::string_view option) {
  constexpr std::string_view kFlagsWithoutValue = "-bBdeikLmnpqrRsStvw";
  if (option.starts_with("--")) return option.starts_with("--jobs");
  const std::size_t letter = option.find_first_not_of(kFlagsWithoutValue);
  return option.starts_with('-') && letter != std::string::npos && option[letter] == 'j';
}

}  // namespace

std::string makeflags_with(std::string_view flags, int read_fd, int write_fd) {
  const std::size_t variables = flags.starts_with("-- ") ? 0 : std::min(flags.find(" -- "), flags.size());
  std::vector<std::string_view> options;
  bool follows_jobs = false;
  for (const std::string_view word : split(flags.substr(0, variables), ' ')) {
    const bool is_their_number = follows_jobs && word.find_first_not_of("0123456789") == std::string::npos;
    follows_jobs = word == "-j" || word == "--jobs";
    if (!is_their_number && !word.starts_with("-j") && !word.starts_with("--jobs")) options.push_back(word);
  }
  return text("{} -j --jobserver-auth={},{} {}", join(options, " "), read_fd, write_fd, flags.substr(variables));
}

Result<> Jobserver::check_command(std::span<char* const> argv) {
  const std::string_view program = argv.front();
  const std::string_view name = program.substr(program.rfind('/') + 1);
  const auto option = std::find_if(argv.begin() + 1, argv.end(), sets_jobs);
  if ((name != "make" && name != "gmake") || option == argv.end()) return {};
  return fail("with {}, make ignores the jobserver; leave that out", in_quotes(*option));
}

Result<Jobserver> Jobserver::open() {
  Jobserver jobserver;
  jobserver.offers_ = TRY(os::make_pipe());
  jobserver.returns_ = TRY(os::make_pipe());
  const int read_fd = jobserver.offers_.read_end.get();
  const int write_fd = jobserver.returns_.write_end.get();
  jobserver.own_reader_ = TRY(os::open_file(text("/proc/self/fd/{}", read_fd), O_RDONLY | O_NONBLOCK));
  // A pipe of one page is writable only while it is empty, which is how we learn that a token has been taken.
  if (::fcntl(read_fd, F_SETPIPE_SZ, 1) < 0) return fail_errno("cannot make the jobserver's pipe");
  os::set_nonblocking(jobserver.offers_.write_end.get());
  for (const int fd : {read_fd, write_fd}) ::fcntl(fd, F_SETFD, 0);
  const char* flags = std::getenv("MAKEFLAGS");
  ::setenv("MAKEFLAGS", makeflags_with(flags != nullptr ? flags : "", read_fd, write_fd).c_str(), 1);
  ::unsetenv("CARGO_MAKEFLAGS");  // Cargo would prefer it.
  return jobserver;
}

void Jobserver::obey(TokenOrder order) {
  switch (order) {
    case TokenOrder::offer:
      ++held_;
      state_ = State::offering;
      offered_at_ = clock_now();
      deadline_ = kNever;
      unwritten_ += '+';
      write_tokens();
      break;
    case TokenOrder::recall:
      if (state_ == State::offering) deadline_ = offered_at_ + kTimeToTakeAToken;
      break;
    case TokenOrder::count:
      is_heard_ = must_count_ = true;
      if (state_ == State::asking) rest(0s);
      break;
  }
}

void Jobserver::end_offer() {
  if (state_ == State::offering) take_back();
}

void Jobserver::prepare(std::vector<pollfd>& fds) const {
  fds.push_back({state_ == State::offering || !unwritten_.empty() ? offers_.write_end.get() : -1, POLLOUT});
  fds.push_back({unwritten_.size() < kMostUnwrittenTokens ? returns_.read_end.get() : -1, POLLIN});
}

void Jobserver::on_ready(std::span<const pollfd, kPolled> fds) {
  if (fds[0].revents != 0 && unwritten_.empty()) rest(0s);
  if (fds[1].revents != 0) take_returns();
  write_tokens();
}

void Jobserver::write_tokens() {
  if (unwritten_.empty()) return;
  const ssize_t count =
      ::write(offers_.write_end.get(), unwritten_.data(), std::min<std::size_t>(unwritten_.size(), PIPE_BUF));
  unwritten_.erase(0, std::max<ssize_t>(count, 0));
}

void Jobserver::take_returns() {
  std::array<char, 256> tokens{};
  const auto count =
      static_cast<unsigned>(std::max<ssize_t>(::read(returns_.read_end.get(), tokens.data(), tokens.size()), 0));
  const unsigned returned = std::min(count, held_);
  held_ -= returned;
  returned_ += returned;
  unwritten_.append(std::string_view(tokens.data(), count).substr(returned));
  // It gives one back after each task, and at once wants one for the next.
  if (state_ == State::resting) rest(0s);
}

void Jobserver::rest(Duration time) {
  state_ = State::resting;
  deadline_ = clock_now() + time;
}

void Jobserver::take_back() {
  // The pool has its slot back already, so the token on offer stands for the build's own.
  if (held_ == 0) return rest(kRestAfterAnUnusedToken);
  if (!unwritten_.empty()) {
    unwritten_.pop_back();
  } else if (char token = 0; ::read(own_reader_.get(), &token, 1) != 1) {
    return rest(0s);
  }
  --held_;
  ++returned_;
  rest(kRestAfterAnUnusedToken);
}

std::optional<TokenReport> Jobserver::take_report() {
  if (state_ == State::offering && clock_now() >= deadline_) take_back();
  TokenReport report{.asks = state_ == State::resting && clock_now() >= deadline_};
  if (report.asks) {
    state_ = State::asking;
    deadline_ = kNever;
  }
  if (must_count_) {
    report.held = held_;
  } else if (returned_ > 0) {
    report.returned = returned_;
  }
  must_count_ = false;
  returned_ = 0;
  return is_heard_ && (report.held || report.returned || report.asks) ? std::optional(report) : std::nullopt;
}

}  // namespace bulkhead::client
