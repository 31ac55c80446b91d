#pragma once

#include <future>

#include "common/model/cpu_set.hpp"
#include "keeper/output/capture.hpp"

namespace bulkhead::keeper {

// A thread that empties jobs' pipes. It runs on those jobs' CPUs, so a flood of output costs no other pool anything.
class OutputReader {
 public:
  // The reader stands still until this is destroyed.
  using Pause = std::promise<void>;

  explicit OutputReader(CpuSet cpus);
  OutputReader(const OutputReader&) = delete;
  OutputReader& operator=(const OutputReader&) = delete;
  ~OutputReader();

  void start(std::shared_ptr<Capture> capture);

  // Finishes the capture, and runs `done` on `home`.
  void finish(std::shared_ptr<Capture> capture, event::Loop& home, event::Task done);

  // Blocks until it stands still. Its captures may then be read.
  [[nodiscard]] Pause pause();

 private:
  CpuSet cpus_;
  event::Loop loop_;
  os::Background thread_{"output"};
};

}  // namespace bulkhead::keeper
