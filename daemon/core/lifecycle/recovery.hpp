#pragma once

#include "core/lifecycle/attempts.hpp"
#include "core/lifecycle/outcomes.hpp"

namespace bulkhead::lifecycle {

// Puts an earlier daemon's jobs back into the states that it last wrote down. What has happened since is told by
// KeeperReady, as after any break in the link to the keeper.
class Recovery {
 public:
  Recovery(Core& core, Attempts& attempts, Outcomes& outcomes)
      : core_(core), attempts_(attempts), outcomes_(outcomes) {}

  void on(RestoreKept event) { kept_ = std::move(event.jobs); }
  void on(RestoreStored event);
  void on(const RestoreLease& event);
  void on(const Disclaim& event);
  void on(const ClientIsStopped& event);

  // The store has no more jobs.
  void complete();

  void ring_alarm();
  [[nodiscard]] Instant deadline() const { return claim_by_; }

 private:
  void restore_kept_below(JobId limit);
  void restore_kept(KeptJob kept);
  void await_client(Job& job);

  Core& core_;
  Attempts& attempts_;
  Outcomes& outcomes_;
  std::map<JobId, KeptJob> kept_;
  Instant last_arrival_ = Instant::min();
  Instant claim_by_ = kNever;
};

}  // namespace bulkhead::lifecycle
