// The keeper's end of one bulkhead-spawner. spawner/plan.hpp describes the two.
#pragma once

#include <optional>

#include "common/event/loop.hpp"
#include "keeper/spawner/plan.hpp"

namespace bulkhead::isolation {

class Spawner {
 public:
  struct Parts {
    os::Fd program;
    os::Pipe reports;

    static Result<os::Fd> open_program();
    static Result<Parts> create();
  };

  struct Fork {
    std::string plan;
    os::SharedFds fds;
    std::function<void(Result<pid_t>)> done = {};
    Duration patience = 1s;  // It doubles with each spawner that is killed over it, for hosts that are that slow.
    unsigned deaths = 0;     // Of spawners that were asked for it, and that we did not kill.
  };

  // The calling process must block every signal and ignore none.
  static Result<std::unique_ptr<Spawner>> start(event::Loop& loop, const Parts& parts);

  Spawner(event::Loop& loop, pid_t pid, os::Fd requests, std::shared_ptr<spawner::Board> board);
  Spawner(const Spawner&) = delete;
  Spawner& operator=(const Spawner&) = delete;
  ~Spawner();  // Kills it. It is reaped like any orphan.

  // It must not be busy. Unless this fails, `done` is called later.
  Result<> ask(const Fork& fork);

  // Completes the fork if its child exists.
  void notice_child();

  // Only when it is dead is it certain that it will make no child, so another is asked no sooner.
  void kill_if_silent();

  // Once it has been reaped: the fork that it has not made, unless there is none.
  std::optional<Fork> take_unmade_fork(const std::string& how_it_ended);

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] Instant asked() const { return asked_; }
  [[nodiscard]] bool is_forking() const { return fork_.has_value(); }

  // Its child may have yet to exec.
  [[nodiscard]] bool is_busy() const { return fork_ || was_killed_ || board_->requests_done != requests_sent_; }

 private:
  void read_answers();
  void complete(Result<pid_t> child);
  void kill(const std::string& why);

  pid_t pid_;
  std::optional<Fork> fork_;  // It outlasts the socket, whose end must not close a user's descriptors for good.
  os::Fd requests_;
  std::shared_ptr<spawner::Board> board_;
  std::optional<event::Watch> watch_;
  unsigned requests_sent_ = 0;
  Instant asked_;
  bool was_killed_ = false;
  bool is_reaped_ = false;
};

}  // namespace bulkhead::isolation
