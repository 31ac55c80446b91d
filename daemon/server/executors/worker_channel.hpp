#pragma once

#include "base/payload.hpp"
#include "event/loop.hpp"
#include "server/executors/pipe_order_probe.hpp"

namespace bulkhead::server {

// A worker's stdin and stdout: one line goes in, and one comes out. It vouches that the one answers the other.
//
// The kernel makes written bytes readable a moment before it tells the probe, so the end of one answer could be
// reported as a write ahead of the next request. Hence an answer is read only once the probe has seen it begin, and
// stdout is a packet pipe, which shows how many writes it took. If there were several, the end of the next request is
// held back until the worker has come back to read; by then every write of its last answer has been reported.
class WorkerChannel {
 public:
  class Listener {
   public:
    Listener() = default;
    Listener(const Listener&) = delete;
    Listener& operator=(const Listener&) = delete;
    virtual ~Listener() = default;

    virtual void heard(std::string line) = 0;

    // `what` completes "the worker ...". Nothing is heard after this.
    virtual void breached(const std::string& what) = 0;
    virtual void closed_stdout() = 0;
  };

  WorkerChannel(event::Loop& loop, Listener& listener) : loop_(loop), listener_(listener) {}

  // Returns the worker's ends.
  Result<os::SharedFds> open();

  // Before each request. It may find that the worker has written while idle.
  void prepare();
  void ask(Payload line);

  // Takes the request back, if the worker has not read a byte of it or of any other.
  [[nodiscard]] bool retract();

  // Takes in what the worker has written. Whether there was more than it takes in one turn.
  bool listen();

  void close_stdin();
  void stop();

  // Whether it has begun to read the present request, or else could not have acted on it.
  [[nodiscard]] bool has_taken_request() const { return written_ > 0 && probe_.observation().read; }
  [[nodiscard]] bool spoke_out_of_turn() const { return out_of_turn_; }

 private:
  enum class Flow { paused, goes_on, ended };

  [[nodiscard]] bool has_answered() const { return !their_stdin_; }
  void write_request();
  Flow read_packets();
  void judge_line(std::size_t checked);
  void breach(const std::string& what);

  event::Loop& loop_;
  Listener& listener_;
  os::Fd stdin_;
  os::SharedFd their_stdin_;  // Until its first answer.
  os::Fd stdout_;
  PipeOrderProbe probe_;
  std::unique_ptr<event::Watch> stdin_watch_;
  std::unique_ptr<event::Watch> stdout_watch_;

  Payload request_;
  std::size_t written_ = 0;
  std::string line_;
  std::size_t packets_ = 0;  // Of its latest answer.
  bool asked_ = false;
  bool stdin_is_wide_ = false;
  bool out_of_turn_ = false;
};

}  // namespace bulkhead::server
