#pragma once

#include "common/event/loop.hpp"

namespace bulkhead::server {

// Reads a worker's stderr line by line, or a stdout that carries no answers, and remembers how it ended.
class WorkerStderr {
 public:
  using OnLine = std::function<void(std::string_view)>;

  WorkerStderr(event::Loop& loop, OnLine on_line);

  // Returns the worker's end.
  Result<os::SharedFd> open();

  // In place of `open`: a pipe that does not block, and what has been read from it already.
  void take_over(os::SharedFd pipe, std::string_view start);

  // Takes in what it has written, unless it floods.
  void catch_up();

  // Takes in the rest.
  void close();

  [[nodiscard]] const std::string& tail() const { return tail_; }

 private:
  bool read();
  void take(std::string_view bytes);
  void pass_on_line();

  event::Loop& loop_;
  OnLine on_line_;
  os::SharedFd pipe_;
  std::unique_ptr<event::Watch> watch_;
  event::Timer pause_;
  std::string line_;
  std::string tail_;
};

}  // namespace bulkhead::server
