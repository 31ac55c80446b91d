#pragma once

#include <list>

#include "bulkheadd/rpc/budget.hpp"
#include "common/event/pump.hpp"

namespace bulkhead::server {

class Connection;

// Passes the inputs and outputs of one request's calls over its connection as raw bytes, one after the other.
//
// An input stays with the caller until something is there to take it, and is asked for again if need be. So a queued
// call costs the daemon no memory, and a crash leaves nothing behind. Once a payload has been announced, all its bytes
// cross the connection, if only as zeros or to be dropped, so that the next message is where the caller expects it.
class PayloadPort : public std::enable_shared_from_this<PayloadPort> {
 public:
  enum class Direction { input, output };

  struct Passed {
    bool is_whole = false;
    std::uint64_t left = 0;  // What the pipe has yet to take, or to give.
    std::string collected = {};
  };

  struct Passage {
    Direction direction = Direction::input;
    std::size_t index = 0;
    std::uint64_t size = 0;

    // Gives the pipe when the passage has its turn, or nothing to call it off. Without it, an input is collected.
    std::function<os::SharedFd()> open = nullptr;
    std::function<void(Passed)> done = nullptr;  // Always runs, but never before `add` has returned.
    std::string head = {};                       // The start of an output, which has left the pipe already.
  };

  PayloadPort(event::Loop& loop, std::weak_ptr<Connection> connection, Budget::Account& account, std::size_t calls)
      : loop_(loop), connection_(std::move(connection)), charge_(std::in_place, account), calls_(calls) {}

  void add(Passage passage);

  // The call begins an attempt, so an output that has passed is an earlier attempt's.
  void forget_output(std::size_t index) { calls_.at(index).output_size.reset(); }

  // The call has its result, and nothing more passes for it. Returns the size of its output, if that has passed whole.
  std::optional<std::uint64_t> settle(std::size_t index);

  // Nothing more passes for any call.
  void close();

 private:
  struct Call {
    bool is_settled = false;
    std::size_t collected = 0;
    std::optional<std::uint64_t> output_size;
  };

  [[nodiscard]] bool is_wanted(const Passage& passage) const { return charge_ && !calls_[passage.index].is_settled; }
  void begin_next();
  void begin(Connection& connection, os::SharedFd pipe);
  void take_result(event::Pump::End end, event::Pump::Transfer transfer);
  void end_turn(event::Pump::End end);
  void call_off_unwanted();
  void call_off(Passage passage);

  event::Loop& loop_;
  std::weak_ptr<Connection> connection_;
  std::optional<Budget::Charge> charge_;  // Until it is closed.
  std::vector<Call> calls_;
  std::list<Passage> waiting_;
  std::optional<Passage> current_;
  event::Pump* pump_ = nullptr;  // While the connection is lent.
  std::weak_ptr<event::Pump::Run> run_;
};

}  // namespace bulkhead::server
