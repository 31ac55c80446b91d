#pragma once

#include "event/loop.hpp"

namespace bulkhead::server {

// Reads a worker's stderr line by line, and remembers how it ended.
class WorkerStderr {
 public:
  using OnLine = std::function<void(std::string_view)>;

  WorkerStderr(event::Loop& loop, OnLine on_line);

  // Returns the worker's end.
  Result<os::SharedFd> open();

  // Takes in what it has written, unless it floods.
  void catch_up();

  // Takes in the rest.
  void close();

  [[nodiscard]] const std::string& tail() const { return tail_; }

 private:
  bool read();
  void pass_on_line();

  event::Loop& loop_;
  OnLine on_line_;
  os::Fd pipe_;
  std::unique_ptr<event::Watch> watch_;
  event::Timer pause_;
  std::string line_;
  std::string tail_;
};

}  // namespace bulkhead::server
