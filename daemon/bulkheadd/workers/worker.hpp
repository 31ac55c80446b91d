#pragma once

#include "bulkheadd/keeper_link/keeper_link.hpp"
#include "bulkheadd/workers/worker_exchange.hpp"
#include "bulkheadd/workers/worker_log.hpp"
#include "bulkheadd/workers/worker_stderr.hpp"
#include "common/protocol/views.hpp"

namespace bulkhead::server {

// One warm process, and the call that it serves. It is killed if it breaks the protocol or passes the call's timeout.
class Worker : WorkerExchange::Listener, public std::enable_shared_from_this<Worker> {
 public:
  // None of these is called from within a method of the worker.
  class Observer {
   public:
    Observer() = default;
    Observer(const Observer&) = delete;
    Observer& operator=(const Observer&) = delete;
    virtual ~Observer() = default;

    virtual void became_ready(Worker& worker) = 0;
    virtual void served(Worker& worker, const WorkerCall& call, Ending ending, Payload output) = 0;

    // Its whole tree is gone. `ending` is how a call that it has must end.
    virtual void gone(Worker& worker, const Ending& ending, const Usage& usage) = 0;
  };

  struct Services : WorkerExchange::Services {
    KeeperLink& keeper;
    std::string socket;
  };

  Worker(const Services& services, const std::string& pool, WorkerLog& log, Observer& observer);

  Result<> start(const PoolSpec& pool, const WorkerSpec& spec);

  // Before each call. An idle worker turns out not to be fit if it has written meanwhile.
  [[nodiscard]] bool check_fitness();
  void serve(WorkerCall call);

  // Its caller has gone. It may finish the call until that times out, or for a while if that never would.
  void abandon_call();
  void cancel_call(Ending ending);
  void kill(Ending ending);

  // It must have no call.
  void retire();

  [[nodiscard]] JobId id() const { return id_; }
  [[nodiscard]] api::WorkerState state() const;
  [[nodiscard]] bool is(api::WorkerState wanted) const { return state() == wanted; }
  [[nodiscard]] bool was_ever_ready() const { return is_ready_; }
  [[nodiscard]] Instant started() const { return started_; }
  [[nodiscard]] const std::optional<WorkerCall>& call() const { return call_; }
  [[nodiscard]] std::uint64_t calls_served() const { return calls_served_; }
  [[nodiscard]] const WorkerChannel& channel() const { return exchange_.channel(); }
  [[nodiscard]] const std::string& stderr_tail() const { return (stderr_.tail().empty() ? stdout_ : stderr_).tail(); }

 private:
  void became_ready() override;
  void exchanged(Ending ending, Payload output) override;
  void breached(const std::string& what) override;
  void closed_a_pipe() override;
  void gave_up_stdout(os::SharedFd pipe, std::string_view start) override { stdout_.take_over(std::move(pipe), start); }

  void leave();  // End of file first, and a moment later SIGTERM.
  void log(std::string_view line);
  void on_timer();
  void on_end(const keeper::Ended& ended);
  [[nodiscard]] Ending ending_of_call(const Ending& own) const;

  const Services& services_;
  WorkerLog& log_;
  Observer& observer_;
  JobId id_ = 0;
  Instant started_ = clock_now();
  WorkerExchange exchange_;
  WorkerStderr stderr_;
  WorkerStderr stdout_;  // Once it is known to carry no answers.
  event::Timer timer_;
  Instant farewell_ = kNever;

  std::optional<WorkerCall> call_;
  std::uint64_t calls_served_ = 0;
  std::optional<Ending> verdict_;
  bool is_ready_ = false;
  bool is_leaving_ = false;
};

}  // namespace bulkhead::server
