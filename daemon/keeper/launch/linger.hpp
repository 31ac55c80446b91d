// What becomes of a job's other processes once its first has exited. Pure: looks at them and the time go in, and orders
// come out. docs/jobs.md has the rule.
#pragma once

#include <map>
#include <vector>

#include "model/job.hpp"
#include "os/procfs.hpp"
#include "protocol/keeper_state.hpp"

namespace bulkhead::keeper {

using Processes = std::vector<os::ProcessActivity>;

// Tells from a series of looks whether some processes work.
//
// They are judged together, since the idle end of a pipeline still has work to come while the other end is busy.
class WorkGauge {
 public:
  static constexpr Duration kIdleAfter = 2s;

  explicit WorkGauge(Instant start) : last_work_(start), last_look_(start) {}
  explicit WorkGauge(const saved::WorkGauge& saved);
  [[nodiscard]] saved::WorkGauge save() const;

  void look(const Processes& processes, Instant now);
  void note_work(Instant now);

  [[nodiscard]] bool is_idle() const { return last_look_ - last_work_ >= kIdleAfter; }

  // For when there is no time to wait for `is_idle`. One burst that is over, such as a program's start, is not work.
  [[nodiscard]] bool is_working() const;

 private:
  std::optional<std::map<pid_t, os::ProcessActivity>> last_seen_;
  Instant last_work_;
  Instant last_look_;
  Duration cpu_since_work_{};
  bool has_paused_ = false;
  bool has_resumed_ = false;
};

class Linger {
 public:
  struct Terms {
    pid_t session = 0;               // That of the job.
    std::optional<Duration> linger;  // Without it, all are ended at once.
    Duration kill_grace{};
  };

  struct Circumstances {
    std::optional<Ending> interruption;  // A timeout or a cancel has come.
    bool suspended = false;              // The job's caller has stopped it.
  };

  struct Orders {
    std::vector<pid_t> terminate;
    std::vector<pid_t> kill;
    bool end_all = false;           // This is the last order.
    std::optional<Ending> verdict;  // With `end_all`, if the job's own status would hide that work was cut short.
  };

  Linger(const Terms& terms, Instant now);
  Linger(const Terms& terms, const saved::Linger& saved);
  [[nodiscard]] saved::Linger save() const;

  [[nodiscard]] Orders review(const Processes& processes, const Circumstances& circumstances, Instant now);

  // When a review is due at the latest.
  [[nodiscard]] Instant deadline() const { return deadline_; }
  [[nodiscard]] std::optional<Leftovers> leftovers() const;

 private:
  Orders end_daemons(const Processes& daemons, Instant now);
  Orders end_all(const Processes& processes, std::string_view why, std::optional<Ending> verdict = std::nullopt);
  void note_ended(const os::ProcessStatus& process, std::string_view why);

  Terms terms_;
  Instant deadline_;
  WorkGauge gauge_;
  std::map<pid_t, Instant> daemons_;  // With the end of their grace.
  unsigned ended_ = 0;
  std::vector<std::string> named_;
};

}  // namespace bulkhead::keeper
