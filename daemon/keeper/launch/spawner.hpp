// The keeper's end of bulkhead-spawner, which makes its children. spawner/plan.hpp describes the two.
//
// Nothing here waits for the spawner. One that dies or does not answer is replaced, and its successor is asked.
#pragma once

#include <optional>
#include <vector>

#include "event/loop.hpp"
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
    // It is destroyed last. So if it holds the descriptors of the plan, closing the socket never closes them for good.
    std::function<void(Result<pid_t>)> done;
    os::Fd socket;  // The child reads its plan from it.
    os::Fd cgroup;  // Without it, the child is made in ours.
  };

  // The calling process must block every signal and ignore none.
  Spawner(event::Loop& loop, Parts parts);
  Spawner(const Spawner&) = delete;
  Spawner& operator=(const Spawner&) = delete;
  ~Spawner();

  // One fork at a time. Unless this fails, `done` is called later.
  Result<> fork(Fork fork);

  // Completes the fork if its child exists. Call it before looking up a pid: a child may be quicker than the answer.
  void notice_child();

  // What children have reported since the last call.
  [[nodiscard]] std::vector<spawner::Report> reports() const;
  [[nodiscard]] const os::Pipe& report_pipe() const { return parts_.reports; }

  [[nodiscard]] bool has_pid(pid_t pid) const { return process_ && pid == process_->pid; }
  void replace_if_stopped();
  void on_reaped(const std::string& how_it_ended);

  // The next fork starts another, which has the cgroup and the CPUs that we have by then.
  void retire();

 private:
  struct Process {
    pid_t pid = 0;
    os::Fd requests;
    std::shared_ptr<volatile pid_t> last_child;
    std::unique_ptr<event::Watch> watch;
    bool is_retired = false;  // It goes when its fork is done.
    bool was_killed = false;
  };

  Result<> start();
  Result<> ask();
  void read_answers();
  void check_patience();
  void complete(Result<pid_t> child);

  event::Loop& loop_;
  Parts parts_;
  std::optional<Process> process_;
  std::optional<Fork> fork_;
  unsigned deaths_ = 0;  // Of spawners that were asked for this fork.
  Instant asked_;
  Duration patience_{};
  event::Timer patience_timer_;
};

}  // namespace bulkhead::isolation
