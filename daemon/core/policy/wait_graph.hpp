#pragma once

#include <span>

#include "core/policy/effects.hpp"
#include "core/policy/reasons.hpp"

namespace bulkhead::policy {

// Who waits for whom: the jobs that are needed, and the slot that a job lends while it waits. That is promise 6.
class WaitGraph {
 public:
  explicit WaitGraph(Effects& effects) : effects_(effects) {}

  // The caller belongs to `parent`. It comes before the wait's first job.
  static void nest(Wait& wait, Job& parent);

  // Its parent has ended, and it goes on alone.
  static void unnest(Wait& wait);

  [[nodiscard]] static std::optional<Refusal> check_depth(const Wait& wait);

  // Waits for unfinished jobs of others.
  [[nodiscard]] std::optional<Refusal> watch(Wait& wait, std::span<Job* const> jobs);

  // Makes a job the wait's own: a new one, or one whose owner has gone.
  void own(Wait& wait, Job& job);
  [[nodiscard]] std::optional<Refusal> adopt(Wait& wait, Job& job);

  void seal(Wait& wait);
  void remove(Wait& wait, Job& job);
  void end_if_done(Wait& wait);

  static void order_after(Job& job, Job& earlier);
  static void unorder(Job& job, Job& earlier);

  // One step of a need's way along `after`, and to a server's leases.
  static void pass_need_on(Job& job);

  // The job has its slot back, or needs none any more.
  void release_held(Job& job);

  // The job has ended, so its waits lend nothing and are held no longer.
  void stop_lending(Job& job);

 private:
  void tie(Wait& wait, Job& job);
  void lend(Wait& wait);
  void release(Wait& wait);

  Effects& effects_;
};

}  // namespace bulkhead::policy
