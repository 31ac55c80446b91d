#pragma once

#include "server/jobs/order.hpp"
#include "server/workers/crew.hpp"

namespace bulkhead::server {

// The method Call. A call is a job to the scheduler, but a warm worker runs it, and nothing of it is stored.
class Calls : public Sponsor {
 public:
  explicit Calls(Engine& engine);

  void call(const CallPtr& call, api::Call::In request);

  // After the pools or the keeper have changed.
  void reconfigure();

  [[nodiscard]] const Crew* crew_of(const std::string& pool) const;

  void launch(Job& job) override;
  bool stop_unlaunched(Job& job) override;
  void finished(Job& /*job*/, const Receipt& /*receipt*/) override {}  // The reply waits for the join.

 private:
  void admit(const JobPtr& job, std::optional<JobId> parent);

  Engine& engine_;
  os::Background parser_{"answers"};
  std::map<std::string, Crew> crews_;
};

}  // namespace bulkhead::server
