#pragma once

#include "server/executors/worker_pool.hpp"
#include "server/handlers/job_spec.hpp"

namespace bulkhead::server {

// The method Call. A call is a job to the scheduler, but a warm worker runs it, and nothing of it is stored.
class Calls : public Sponsor {
 public:
  explicit Calls(Engine& engine);

  void call(const RpcCallPtr& call, api::Call::In request);

  // After the pools or the keeper have changed.
  void reconfigure();

  [[nodiscard]] const WorkerPool* workers_of(const std::string& pool) const;

  void launch(Job& job) override;
  bool stop_unlaunched(Job& job) override;
  void finished(Job& /*job*/, const Receipt& /*receipt*/) override {}  // The reply waits for the join.

 private:
  void admit(const JobPtr& job, std::optional<JobId> parent);

  Engine& engine_;
  os::Background parser_{"answers"};
  std::map<std::string, WorkerPool> pools_;
};

}  // namespace bulkhead::server
