#pragma once

#include "core/lifecycle/attempts.hpp"
#include "core/lifecycle/id_source.hpp"
#include "core/lifecycle/outcomes.hpp"

namespace bulkhead::lifecycle {

// The one way in, for any owner and executor. An offer that has been made before finds its job and makes no other.
class Admission {
 public:
  Admission(Core& core, IdSource& ids, RequestTable& requests, Attempts& attempts, Outcomes& outcomes)
      : core_(core),
        ids_(ids),
        requests_(requests),
        attempts_(attempts),
        outcomes_(outcomes),
        born_(core.now.instant) {}

  void on(const OpenBatch& event);
  void on(Offer offer);
  void on(const ResumeLease& event);
  void on(const Inserted& event);
  void follow_keeper(WallTime lineage_since);

 private:
  struct Asker {
    RequestId request = 0;
    Accepted answer;
  };

  // A detached job whose id nobody may be told yet.
  struct Uncommitted {
    std::string token;
    std::vector<Asker> askers;
  };

  void offer_attached(Request& request, Offer& offer);
  void claim(Request& request, const Offer& offer, Job& job);
  void offer_detached(Request& request, Offer& offer);
  void answer_with_twin(Request& request, Job& twin);
  void accept(Request& request, Accepted answer);
  Job* admit(Request& request, Offer& offer, std::vector<policy::Job*> after);
  [[nodiscard]] bool was_accepted(std::optional<WallTime> first_sent) const;

  Core& core_;
  IdSource& ids_;
  RequestTable& requests_;
  Attempts& attempts_;
  Outcomes& outcomes_;
  Instant born_;
  Instant reconnect_by_ = kNever;
  WallTime lineage_since_;
  std::unordered_map<JobId, Uncommitted> uncommitted_;
  std::unordered_map<std::string_view, JobId> uncommitted_tokens_;
};

}  // namespace bulkhead::lifecycle
