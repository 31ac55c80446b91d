// The reading ends of one job's output. While an OutputReader has it, only that reader's thread touches it.
#pragma once

#include <list>
#include <optional>

#include "common/event/loop.hpp"
#include "common/os/output_log.hpp"
#include "common/protocol/keeper_state.hpp"

namespace bulkhead::keeper {

struct Capture {
  // Without a log, what it has read is in `kept`, or all in `file` once that is too much for a loop.
  struct Tap {
    os::Fd pipe;
    std::string kept = {};
    os::Fd file = {};
    std::uint64_t size = 0;
    std::unique_ptr<event::Watch> watch = {};
  };

  std::list<Tap> taps;      // None if a process writes the log.
  std::uint64_t limit = 0;  // For each tap.
  std::uint64_t dropped = 0;
  std::optional<os::LogWriter> log;

  // Reads once, and returns whether that gave anything.
  bool draw(Tap& tap);

  // Takes what is left in the pipes, closes them, and seals the files.
  void finish();

  [[nodiscard]] saved::Capture save() const;
  static Capture restore(const saved::Capture& saved);
};

}  // namespace bulkhead::keeper
