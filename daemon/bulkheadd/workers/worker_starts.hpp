#pragma once

#include <functional>

#include "bulkheadd/workers/worker_log.hpp"
#include "common/base/units.hpp"
#include "common/model/alert.hpp"
#include "common/model/pool_spec.hpp"

namespace bulkhead::server {

// How the starts of one pool's workers go: how long they take, why they fail, and when the next may be tried.
class WorkerStarts {
 public:
  // Why a pool's workers cannot start, or that they can again.
  using Report = std::function<void(const std::string& pool, std::optional<Finding>)>;

  WorkerStarts(std::string pool, const Report& report, WorkerLog& log)
      : pool_(std::move(pool)), report_(report), log_(log) {}

  void note_attempt() { ++count_; }
  void note_duration(Duration took) { usual_ = took; }
  void note_failure(const WorkerSpec& spec, const std::string& why, std::string_view stderr_tail);
  void clear_failure();
  void forget_backoff();

  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] Duration usual() const { return usual_; }

  // How long a start that something waits for may take. It grows with each that was given up, so a slow one gets there.
  [[nodiscard]] Duration patience() const { return std::max<Duration>(1min, 3 * usual_); }

  // It quotes the worker's command and its stderr.
  [[nodiscard]] const std::optional<std::string>& failure() const { return failure_; }
  [[nodiscard]] Instant next_try() const { return next_try_; }

 private:
  std::string pool_;
  const Report& report_;
  WorkerLog& log_;
  std::uint64_t count_ = 0;
  Duration usual_{};
  std::optional<std::string> failure_;
  Duration backoff_{};
  Instant next_try_;
};

}  // namespace bulkhead::server
