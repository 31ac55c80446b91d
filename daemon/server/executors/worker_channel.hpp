#pragma once

#include "base/payload.hpp"
#include "event/loop.hpp"
#include "protocol/worker_protocol.hpp"
#include "server/executors/pipe_order_probe.hpp"

namespace bulkhead::server {

// A worker's stdin and stdout: one line goes in, and one comes out. It vouches that the one answers the other, unless
// the worker speaks with payloads, and so names the call that it answers.
//
// The kernel makes written bytes readable a moment before it tells the probe, so the end of one answer could be
// reported as a write ahead of the next request. Hence an answer is read only once the probe has seen it begin, and
// stdout is a packet pipe, which shows how many writes it took. If there were several, the end of the next request is
// held back until the worker has come back to read; by then every write of its last answer has been reported. The
// same goes for a worker whose writes cannot be counted, as after it has opened /dev/stdout anew.
class WorkerChannel {
 public:
  class Listener {
   public:
    Listener() = default;
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    virtual ~Listener() = default;

    // It has read its stdin for the first time.
    virtual void became_ready() = 0;

    // Only a worker that speaks with payloads may have written something `behind` the line.
    virtual void heard(std::string line, std::string behind) = 0;

    // `what` completes "the worker ...". Nothing is heard after this.
    virtual void breached(const std::string& what) = 0;
    virtual void closed_a_pipe() = 0;
  };

  WorkerChannel(event::Loop& loop, Listener& listener) : loop_(loop), listener_(listener) {}

  // Returns the worker's ends.
  Result<os::SharedFds> open();

  // Before each request. It may find that the worker has written while idle.
  void prepare();
  void ask(std::string line);

  // Another thread moves the bytes of a payload. Those of an input go between `line` and `end`.
  os::SharedFd lend_stdin(std::string line);
  void take_back_stdin(std::string_view end);
  os::SharedFd lend_stdout();
  void take_back_stdout();

  // Takes in what the worker has written. Whether there was more than it takes in one turn.
  bool listen();

  void close_stdin();
  void stop();

  [[nodiscard]] protocol::Dialect dialect() const { return dialect_; }
  [[nodiscard]] bool has_stdin() const { return static_cast<bool>(stdin_); }

  // Whether it has begun to read the present request, or else could not have acted on it.
  [[nodiscard]] bool has_taken_request() const { return has_payload_ || (written_ > 0 && probe_.observation().read); }
  [[nodiscard]] bool spoke_out_of_turn() const { return out_of_turn_; }

 private:
  enum class Flow { paused, goes_on, ended };

  [[nodiscard]] bool is_plain() const { return dialect_ == protocol::Dialect::plain; }
  void take_readiness(std::uint32_t events);
  void watch_stdout();
  void widen_stdin();
  void write_request();
  Flow read_packets();
  bool take_greeting();
  void judge_line(std::size_t checked);
  void breach(const std::string& what);

  event::Loop& loop_;
  Listener& listener_;
  os::SharedFd stdin_;
  os::SharedFd stdout_;
  PipeOrderProbe probe_;
  std::unique_ptr<event::Watch> stdin_watch_;
  std::unique_ptr<event::Watch> stdout_watch_;

  protocol::Dialect dialect_ = protocol::Dialect::plain;
  std::string request_;
  std::size_t written_ = 0;
  std::string line_;
  std::size_t packets_ = 0;  // Of its latest answer.
  bool writes_packets_ = true;
  bool asked_ = false;
  bool has_answered_ = false;
  bool has_payload_ = false;  // The present request has.
  bool stdin_is_lent_ = false;
  bool stdin_is_wide_ = false;
  bool out_of_turn_ = false;
};

}  // namespace bulkhead::server
