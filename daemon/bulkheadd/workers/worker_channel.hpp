#pragma once

#include "bulkheadd/workers/pipe_order_probe.hpp"
#include "bulkheadd/workers/worker_pipes.hpp"
#include "common/base/payload.hpp"
#include "common/event/loop.hpp"
#include "common/protocol/worker_protocol.hpp"

namespace bulkhead::server {

// A worker's stdin and stdout: one line goes in, and one comes out. It vouches that the one answers the other, unless
// the worker speaks with payloads, and so names the call that it answers.
//
// The kernel makes written bytes readable a moment before it tells the probe, so the end of one answer could be
// reported as a write ahead of the next request. Hence an answer is read only once the probe has seen it begin, and
// stdout is a packet pipe, which shows how many writes it took. If there were several, the end of the next request is
// held back until the worker has come back to read; by then every write of its last answer has been reported. The
// same goes for a worker whose writes cannot be counted, as after it has opened /dev/stdout anew.
//
// A worker may greet on private pipes instead. Those then stand for its stdin and stdout here, its real stdin ends, and
// its real stdout goes to the log.
class WorkerChannel {
 public:
  class Listener {
   public:
    Listener() = default;
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    virtual ~Listener() = default;

    // It has read its stdin for the first time, or greeted on its private pipes.
    virtual void became_ready() = 0;

    // Only a worker that speaks with payloads may have written something `behind` the line.
    virtual void heard(std::string line, std::string behind) = 0;

    // `what` completes "the worker ...". Nothing is heard after this.
    virtual void breached(const std::string& what) = 0;
    virtual void closed_a_pipe() = 0;

    // Its stdout will carry no answers. `start` has been read from it already.
    virtual void gave_up_stdout(os::SharedFd pipe, std::string_view start) = 0;
  };

  WorkerChannel(event::Loop& loop, Listener& listener) : loop_(loop), listener_(listener) {}

  // Returns the worker's ends.
  Result<os::SharedFds> open();

  // Returns their folder. The offer stands until the worker greets or answers.
  Result<std::string> offer_private_pipes(const std::string& socket);

  // Before each request. It may find that the worker has written while idle.
  void prepare();
  void ask(std::string line);

  // Another thread moves the bytes of a payload. Those of an input go between `line` and `end`.
  os::SharedFd lend_stdin(std::string line);
  void take_back_stdin(std::string_view end);
  os::SharedFd lend_stdout();

  // Bytes that another writer has put among those of an output leave as many of its own over. So `when_whole` runs only
  // if just the request's end mark follows, or without one, if nothing has when the worker comes back to read.
  // `behind` has left the pipe already.
  void take_back_stdout(std::string behind, const std::string& end_mark, os::Task when_whole);

  // The worker has come back to read, or has exited with status 0.
  void note_all_written();

  // Takes in what the worker has written. Whether there was more than it takes in one turn.
  bool listen();

  void close_stdin();
  void stop();

  [[nodiscard]] protocol::Dialect dialect() const { return dialect_; }
  [[nodiscard]] const std::string& end_mark() const { return end_mark_; }  // Empty unless its greeting asked for one.
  [[nodiscard]] bool has_stdin() const { return static_cast<bool>(stdin_); }

  // Whether it has begun to read the present request, or else could not have acted on it.
  [[nodiscard]] bool has_taken_request() const { return has_payload_ || (written_ > 0 && probe_.observation().read); }
  [[nodiscard]] bool spoke_out_of_turn() const { return out_of_turn_; }

 private:
  enum class Flow { paused, goes_on, ended };

  struct OutputEnd {
    std::string expected;
    os::Task when_whole;
  };

  [[nodiscard]] bool is_plain() const { return dialect_ == protocol::Dialect::plain; }
  void take_readiness(std::uint32_t events);
  void watch_stdout();
  void widen_stdin();
  void narrow_stdin();
  void write_request();
  Flow read_packets();
  bool take_greeting();
  void note_greeting(std::string_view line);
  bool take_private_greeting();
  void withdraw_offer();
  void give_up_stdout();
  void judge_output_end();
  void judge_line(std::size_t checked);
  void breach(const std::string& what);

  event::Loop& loop_;
  Listener& listener_;
  os::SharedFd stdin_;
  os::SharedFd stdout_;
  os::SharedFd workers_stdout_;  // Its end, until it is ready.
  std::unique_ptr<WorkerPipes> offer_;
  PipeOrderProbe probe_;
  std::unique_ptr<event::Watch> offer_watch_;
  std::unique_ptr<event::Watch> stdin_watch_;
  std::unique_ptr<event::Watch> stdout_watch_;

  protocol::Dialect dialect_ = protocol::Dialect::plain;
  std::string end_mark_;
  std::string early_print_;  // Quotes what it printed before it was ready.
  std::optional<OutputEnd> output_end_;
  std::string request_;
  std::size_t written_ = 0;
  std::string line_;
  std::size_t packets_ = 0;  // Of its latest answer.
  bool writes_packets_ = true;
  bool is_ready_ = false;
  bool asked_ = false;
  bool has_answered_ = false;
  bool has_payload_ = false;  // The present request has.
  bool stdin_is_lent_ = false;
  bool stdin_is_wide_ = false;
  bool out_of_turn_ = false;
};

}  // namespace bulkhead::server
