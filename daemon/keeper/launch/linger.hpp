// What becomes of a job's other processes once its first has exited. Pure: looks at them and the time go in, and orders
// come out.
//
// Nothing tells a process that is done from one that waits for a lock or a server. So the job waits for them all, and
// is no success if any has to be ended. Only daemons, which have left the job's session, are ended at once.
#pragma once

#include <map>
#include <vector>

#include "common/model/job.hpp"
#include "common/os/procfs.hpp"
#include "common/protocol/keeper_state.hpp"

namespace bulkhead::keeper {

using Processes = std::vector<os::ProcessStatus>;

class Linger {
 public:
  static constexpr Duration kSilence = 1s;  // A wait that is longer is explained.

  struct Terms {
    pid_t session = 0;               // That of the job.
    std::optional<Duration> linger;  // Without it, all are ended at once, and the job keeps its own status.
    Duration kill_grace{};
  };

  struct Orders {
    std::vector<pid_t> terminate;
    std::vector<pid_t> kill;
    std::optional<std::string> remark;  // For the job's user, on what the job waits for. It comes once.
    bool end_all = false;               // This is the last order.
    std::optional<Ending> verdict;      // With `end_all`, if the job's own status would hide that work was cut short.
  };

  Linger(const Terms& terms, Instant now) : terms_(terms), deadline_(now + terms.linger.value_or(0s)) {}
  Linger(const Terms& terms, const saved::Linger& saved);
  [[nodiscard]] saved::Linger save() const;

  // `interruption` is the timeout or the cancel that has come, if any.
  [[nodiscard]] Orders review(const Processes& processes, const std::optional<Ending>& interruption, Instant now);

  // When a review is due at the latest.
  [[nodiscard]] Instant next_review() const;
  [[nodiscard]] std::optional<Leftovers> leftovers() const;

 private:
  [[nodiscard]] Instant end_of_silence() const { return deadline_ - terms_.linger.value_or(0s) + kSilence; }
  Orders end_daemons(const Processes& daemons, Instant now);
  Orders end_all(const Processes& processes, std::string_view why, std::optional<Ending> verdict = std::nullopt);
  void note_ended(const os::ProcessStatus& process, std::string_view why);

  Terms terms_;
  Instant deadline_;
  std::optional<std::string> remark_;
  std::map<pid_t, Instant> daemons_;  // With the end of their grace.
  unsigned ended_ = 0;
  std::vector<std::string> named_;
};

}  // namespace bulkhead::keeper
