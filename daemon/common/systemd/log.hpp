// The log: the journal where stderr leads there, and otherwise stderr. Writing never blocks the caller; past 10,000
// unwritten lines, further ones are counted and dropped.
#pragma once

#include <string>
#include <vector>

#include "common/base/time.hpp"

namespace bulkhead::sd {

enum class Level { error = 3, warning = 4, info = 6 };

// `fields` are the journal's, as in "BULKHEAD_POOL=thumbnails".
void log(Level level, const std::string& message, std::vector<std::string> fields = {});

// Returns when all lines are written.
void flush_log();

// Lets a number of lines through in each period.
class Throttle {
 public:
  Throttle(std::string subject, unsigned lines, Duration period)
      : subject_(std::move(subject)), lines_(lines), period_(period) {}

  // The first line of a period is preceded by a count of those that the last one held back.
  bool admit();

 private:
  std::string subject_;
  unsigned lines_;
  Duration period_;
  Instant period_end_;
  std::size_t seen_ = 0;
};

}  // namespace bulkhead::sd
