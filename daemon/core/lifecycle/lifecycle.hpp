// The whole life of every job, with no I/O and no clock: events and the time go in, and effects come out.
//
// Work comes in rounds. After a callback has told its events, call `advance` and carry out the effects until there are
// none, and then `end_round`. No round is long. What is left over waits for `resume`.
#pragma once

#include "core/lifecycle/admission.hpp"
#include "core/lifecycle/callers.hpp"
#include "core/lifecycle/recovery.hpp"

namespace bulkhead::lifecycle {

class Lifecycle {
 public:
  // `boot` tells this boot of the machine from others. Nothing is launched before the first KeeperReady.
  Lifecycle(IdSource& ids, std::uint64_t seed, std::uint64_t boot, Now now);

  void tell(Event event, Now now);
  void advance(Now now);
  [[nodiscard]] std::optional<Effect> next_effect();
  void end_round();

  [[nodiscard]] bool has_backlog() const;
  void resume(Now now);

  // When `advance` must next be called if no event comes first.
  [[nodiscard]] Instant deadline() const;

  [[nodiscard]] const JobTable& jobs() const { return core_.jobs; }
  [[nodiscard]] const policy::Pools& pools() const { return core_.scheduler.pools(); }
  [[nodiscard]] std::size_t requests() const { return requests_.size(); }

  // Attempts that are launched or are about to be, and those of them that are calls.
  [[nodiscard]] std::size_t under_way() const { return attempts_.under_way(); }

 private:
  void on(KeeperReady event);
  void on(const HoldLaunches& event);
  void on(const StoreChanged& event);
  void on(const Cancel& event);
  void on(const Configure& event);
  void on(const Control& event);
  void on(const SetLostCpus& event);
  void on(const Sampled& event);
  void on(const Shutdown& event);

  void follow_scheduler();

  Core core_;
  RequestTable requests_{core_};
  Attempts attempts_{core_};
  Outcomes outcomes_{core_, requests_};
  Callers callers_{core_, requests_, outcomes_};
  Recovery recovery_{core_, attempts_, outcomes_};
  Admission admission_;
};

}  // namespace bulkhead::lifecycle
