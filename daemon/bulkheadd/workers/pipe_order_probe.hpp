#pragma once

#include "common/os/fd.hpp"

namespace bulkhead::server {

// Tells whether a worker read its request before it wrote.
//
// The line protocol has no ids, so a late second answer to one call looks just like the answer to the next. But it is
// written before the worker comes back to read. The request goes into a pipe of one page, so that reading it makes the
// pipe writable, and epoll lists descriptors in the order in which they became ready. That yields the
// order of the two events without waking anyone.
class PipeOrderProbe {
 public:
  struct Observation {
    bool read = false;
    bool wrote_first = false;
    bool has_output = false;  // Or has closed its stdout. Unlike the others, this is true only for the moment.
  };

  static Result<PipeOrderProbe> create(int worker_stdin, int worker_stdout);

  // Adds what has happened since it was last asked. Asked while stdout is empty, it forgets all earlier writes.
  const Observation& ask();
  [[nodiscard]] const Observation& observation() const { return observation_; }
  void forget() { observation_ = {}; }

 private:
  os::Fd epoll_;
  Observation observation_;
};

}  // namespace bulkhead::server
