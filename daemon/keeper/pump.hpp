#pragma once

#include <list>
#include <optional>

#include "model/cpu_set.hpp"
#include "os/output_log.hpp"
#include "systemd/loop.hpp"

namespace bulkhead::keeper {

// The reading ends of one job's output. Between Pump::start and the end of Pump::finish, only the pump touches it.
struct Capture {
  struct Tap {
    os::Fd pipe;
    std::string kept = {};  // Unless there is a log.
    std::unique_ptr<sd::Watch> watch = {};
  };

  std::list<Tap> taps;
  std::uint64_t limit = 0;  // For each tap's `kept`.
  std::uint64_t dropped = 0;
  std::optional<os::LogWriter> log;
};

// A thread that empties jobs' pipes. It runs on those jobs' CPUs, so a flood of output costs no other pool anything.
class Pump {
 public:
  explicit Pump(CpuSet cpus);
  Pump(const Pump&) = delete;
  Pump& operator=(const Pump&) = delete;
  ~Pump();

  void start(std::shared_ptr<Capture> capture);

  // Takes what is left in the pipes, closes them, and runs `done` on `home`.
  void finish(std::shared_ptr<Capture> capture, sd::Loop& home, sd::Task done);

 private:
  CpuSet cpus_;
  sd::Loop loop_;
  os::Background thread_{"pump"};
};

}  // namespace bulkhead::keeper
