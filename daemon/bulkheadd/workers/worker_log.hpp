#pragma once

#include "common/base/text.hpp"
#include "common/model/job.hpp"
#include "common/systemd/log.hpp"

namespace bulkhead::server {

// The lines of the log that are about one pool's workers, or by them.
class WorkerLog {
 public:
  explicit WorkerLog(const std::string& pool)
      : pool_(pool), throttle_(text("the workers of pool '{}'", pool), kMostLines, 10s) {}

  void write(sd::Level level, std::string_view message, std::optional<JobId> call = std::nullopt) {
    if (!throttle_.admit()) return;
    std::vector<std::string> fields{"BULKHEAD_POOL=" + pool_};
    if (call) fields.push_back(text("BULKHEAD_JOB_ID={}", *call));
    sd::log(level, text("pool '{}': {}{}", pool_, call ? text("call {}: ", *call) : "", message), std::move(fields));
  }

 private:
  static constexpr unsigned kMostLines = 400;  // A small JVM's thread dump takes about 100.

  std::string pool_;
  sd::Throttle throttle_;
};

}  // namespace bulkhead::server
