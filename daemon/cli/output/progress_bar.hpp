#pragma once

#include <unistd.h>

#include <cstdint>
#include <optional>
#include <string>

#include "cli/output/sink.hpp"
#include "common/base/time.hpp"

namespace bulkhead::client {

struct BatchProgress {
  std::uint64_t done = 0;
  std::uint64_t failed = 0;
  std::optional<std::uint64_t> total;
  bool exact = false;  // Else the total is an estimate.
  Duration elapsed{};
};

// "[###-------] 12/40 30%, 1 failed, ETA 8s", in fewer than `columns`.
std::string draw_progress(const BatchProgress& progress, std::size_t columns);

// That line at the foot of a terminal, out of the way of the jobs' output.
class ProgressBar {
 public:
  explicit ProgressBar(bool enabled) {
    if (enabled) terminal_.emplace(STDERR_FILENO);
  }

  [[nodiscard]] bool enabled() const { return terminal_.has_value(); }

  // Draws it if that is due, and returns when it next will be.
  std::optional<Duration> update(BatchProgress progress);
  // Returns what the terminal would not take now, and must get before any other output.
  [[nodiscard]] std::string_view hide();

  // It stays away from a line that a job has left unfinished, which it would erase.
  void set_line_open(bool open) { line_open_ = open; }

 private:
  std::optional<Sink> terminal_;
  bool shown_ = false;
  bool line_open_ = false;
  Instant started_ = clock_now();
  Instant due_;
};

}  // namespace bulkhead::client
