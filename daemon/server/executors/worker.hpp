#pragma once

#include "protocol/worker_protocol.hpp"
#include "server/executors/keeper_link.hpp"
#include "server/executors/worker_channel.hpp"
#include "systemd/log.hpp"

namespace bulkhead::server {

// One warm process. A worker that breaks the protocol is killed.
class Worker : WorkerChannel::Listener, public std::enable_shared_from_this<Worker> {
 public:
  class Observer {
   public:
    Observer() = default;
    Observer(const Observer&) = delete;
    Observer& operator=(const Observer&) = delete;
    virtual ~Observer() = default;

    virtual void answered(Worker& worker, protocol::Answer answer) = 0;
    virtual void alarm_rang(Worker& worker) = 0;

    // Its whole tree is gone. `ending` is how a call that it had must end.
    virtual void gone(Worker& worker, const Ending& ending) = 0;
    virtual void wrote_to_stderr(std::string_view line) = 0;
  };

  struct Services {
    event::Loop& loop;
    KeeperLink& keeper;
    os::Background& parser;  // For answers that would take the loop too long.
    std::string socket;
  };

  Worker(const Services& services, Observer& observer);

  Result<> start(const PoolSpec& pool, const WorkerSpec& spec);

  // Whether it is fit for a call. One that has written while idle turns out not to be.
  [[nodiscard]] bool is_ready();
  void ask(Payload line) { channel_.ask(std::move(line)); }
  [[nodiscard]] bool retract() { return !leaving_ && channel_.retract(); }
  void set_alarm(Instant when);
  void kill(Ending ending);

  // End of file first, and a moment later SIGTERM.
  void retire();

  [[nodiscard]] JobId id() const { return id_; }
  [[nodiscard]] bool is_leaving() const { return leaving_; }
  [[nodiscard]] std::uint64_t answers() const { return answers_; }
  [[nodiscard]] bool has_taken_request() const { return channel_.has_taken_request(); }
  [[nodiscard]] bool spoke_out_of_turn() const { return channel_.spoke_out_of_turn(); }
  [[nodiscard]] const std::string& stderr_tail() const { return stderr_tail_; }

 private:
  void heard(std::string line) override;
  void breached(const std::string& what) override;
  void closed_stdout() override;

  void take_answer(Result<protocol::Answer> answer);
  bool read_stderr();
  void pass_on_stderr_line();
  void on_timer();
  void on_end(const keeper::Ended& ended);
  void report_end();

  const Services& services_;
  Observer& observer_;
  JobId id_ = 0;
  WorkerChannel channel_;
  os::Fd stderr_;
  std::unique_ptr<event::Watch> stderr_watch_;
  event::Timer timer_;
  event::Timer stderr_timer_;
  Instant alarm_ = kNever;
  Instant farewell_ = kNever;

  std::string stderr_line_;
  std::string stderr_tail_;
  std::uint64_t answers_ = 0;
  std::optional<Ending> verdict_;
  std::optional<Ending> end_;  // It is told only after an answer that is still being parsed.
  bool parsing_ = false;
  bool leaving_ = false;
};

}  // namespace bulkhead::server
