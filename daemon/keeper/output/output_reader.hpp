#pragma once

#include <list>
#include <optional>

#include "event/loop.hpp"
#include "model/cpu_set.hpp"
#include "os/output_log.hpp"

namespace bulkhead::keeper {

// The reading ends of one job's output. Between OutputReader::start and the end of OutputReader::finish, only the pump
// touches it.
struct Capture {
  struct Tap {
    os::Fd pipe;
    std::string kept = {};  // Unless there is a log.
    std::unique_ptr<event::Watch> watch = {};
  };

  std::list<Tap> taps;
  std::uint64_t limit = 0;  // For each tap's `kept`.
  std::uint64_t dropped = 0;
  std::optional<os::LogWriter> log;
};

// A thread that empties jobs' pipes. It runs on those jobs' CPUs, so a flood of output costs no other pool anything.
class OutputReader {
 public:
  explicit OutputReader(CpuSet cpus);
  OutputReader(const OutputReader&) = delete;
  OutputReader& operator=(const OutputReader&) = delete;
  ~OutputReader();

  void start(std::shared_ptr<Capture> capture);

  // Takes what is left in the pipes, closes them, and runs `done` on `home`.
  void finish(std::shared_ptr<Capture> capture, event::Loop& home, event::Task done);

 private:
  CpuSet cpus_;
  event::Loop loop_;
  os::Background thread_{"pump"};
};

}  // namespace bulkhead::keeper
