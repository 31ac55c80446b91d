#pragma once

#include "bulkheadd/workers/worker_call.hpp"
#include "bulkheadd/workers/worker_channel.hpp"
#include "common/base/lifetime.hpp"

namespace bulkhead::server {

// Takes a call's input to a worker and its output back, in the form that each side can take: within a line of JSON, or
// as a payload. If the caller breaks off, the worker still gets and gives all the bytes, and stays fit for the next.
class WorkerExchange : WorkerChannel::Listener {
 public:
  class Listener {
   public:
    Listener() = default;
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    virtual ~Listener() = default;

    virtual void became_ready() = 0;

    // The call is over, and the worker is free. Never before `begin` has returned.
    virtual void exchanged(Ending ending, Payload output) = 0;

    // `what` completes "the worker ...".
    virtual void breached(const std::string& what) = 0;
    virtual void closed_a_pipe() = 0;
    virtual void gave_up_stdout(os::SharedFd pipe, std::string_view start) = 0;
  };

  struct Services {
    event::Loop& loop;
    os::Background& coder;  // For lines that would take the loop too long.
    event::Pump& pump;      // For the bytes of payloads that do not cross a connection.
  };

  WorkerExchange(const Services& services, std::string pool, Listener& listener)
      : services_(services), pool_(std::move(pool)), listener_(listener), channel_(services.loop, *this) {}

  void begin(const WorkerCall& call);

  // Nothing is told after this.
  void stop();

  // The worker is gone, but may have answered first. Runs `done` when that has been told, and stops.
  void finish(bool has_succeeded, os::Task done);

  [[nodiscard]] WorkerChannel& channel() { return channel_; }
  [[nodiscard]] const WorkerChannel& channel() const { return channel_; }

 private:
  void became_ready() override { listener_.became_ready(); }
  void heard(std::string line, std::string behind) override;
  void breached(const std::string& what) override { listener_.breached(what); }
  void closed_a_pipe() override { listener_.closed_a_pipe(); }
  void gave_up_stdout(os::SharedFd pipe, std::string_view start) override {
    listener_.gave_up_stdout(std::move(pipe), start);
  }

  void ask_in_a_line(Payload input);
  void collect_input();
  void pass_input();
  void take_answer(Result<protocol::Answer> answer, std::string behind);
  void pass_output(const Ending& ending, std::uint64_t size, std::string head);
  void collect_output(const Ending& ending, std::uint64_t size, std::string head);
  void drain_output(event::Pump::Transfer transfer, std::function<void(std::string kept)> next);
  void pump(event::Pump::Transfer transfer, std::function<void(event::Pump::Transfer rest)> next);
  void end(Ending ending, Payload output = {});

  const Services& services_;
  std::string pool_;
  Listener& listener_;
  WorkerChannel channel_;
  Lifetime lifetime_;

  JobId job_ = 0;
  CallInput input_;
  os::SharedFd lent_stdin_;
  std::weak_ptr<event::Pump::Run> pumping_;
  std::string end_mark_;             // That of the present request.
  std::string behind_output_;        // What was read together with the raw bytes of an output.
  std::optional<bool> names_calls_;  // Whether its first answer had the call's id.
  bool is_input_broken_ = false;
  bool is_parsing_ = false;
  os::Task after_parsing_;
};

}  // namespace bulkhead::server
