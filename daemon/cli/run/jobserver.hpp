#pragma once

#include <poll.h>

#include <span>

#include "common/model/claim.hpp"
#include "common/os/fd.hpp"

namespace bulkhead::client {

// GNU make's jobserver for one attempt, with a slot of the pool behind each token. The build reads tokens from one pipe
// and returns them to another, so each that comes back goes to the pool first. Make before 4.4 knows only inherited
// pipes, and no named one.
//
// A build may also write a token that it never read: that of its own slot, to read it back for a task. The pool gets
// back only what it has given, and such a token is passed round to the build again, as through make's single pipe.
class Jobserver {
 public:
  // Children that are forked from now on have it in MAKEFLAGS.
  static Result<Jobserver> open();

  // Fails for a make that would ignore the jobserver.
  static Result<> check_command(std::span<char* const> argv);

  void obey(TokenOrder order);

  // The next daemon will ask for a count, and must hear nothing before.
  void lose_daemon() { is_heard_ = false; }

  // For a build that has been stopped.
  void end_offer();

  static constexpr std::size_t kPolled = 2;
  void prepare(std::vector<pollfd>& fds) const;
  void on_ready(std::span<const pollfd, kPolled> fds);

  // When `take_report` must be called at the latest.
  [[nodiscard]] Instant deadline() const { return deadline_; }

  // What the daemon has yet to be told.
  [[nodiscard]] std::optional<TokenReport> take_report();

 private:
  enum class State {
    resting,  // It asks for a token at the deadline.
    asking,
    offering,  // It takes the token back at the deadline.
  };

  void rest(Duration time);
  void take_back();
  void take_returns();
  void write_tokens();

  os::Pipe offers_;
  os::Pipe returns_;
  os::Fd own_reader_;  // Of `offers_`. It does not block, whatever the build makes of its own.
  State state_ = State::resting;
  Instant deadline_ = clock_now();
  Instant offered_at_;
  std::string unwritten_;  // Tokens for `offers_`, which had no room.
  unsigned held_ = 0;      // Of the pool's, the one on offer included.
  unsigned returned_ = 0;
  bool is_heard_ = true;
  bool must_count_ = false;
};

// `flags` with this jobserver in place of any other, and without a number of jobs.
std::string makeflags_with(std::string_view flags, int read_fd, int write_fd);

}  // namespace bulkhead::client
