#pragma once

#include "server/handlers/job_spec.hpp"

namespace bulkhead::server {

// Jobs that outlive their caller. Each is on disk before its id is told, and each start before its launch.
class Detached : public Sponsor {
 public:
  explicit Detached(Engine& engine);

  void submit(const RpcCallPtr& call, api::Submit::In request);

  // Takes over a job from an earlier daemon.
  void adopt(Job& job);

  // When a stored job arrived, by this boot's clock.
  [[nodiscard]] Instant arrival_of(const PendingJob& job) const;

  void launch(Job& job) override;
  bool stop_unlaunched(Job& /*job*/) override { return true; }  // Its start is being committed.
  void backed_off(Job& job) override;
  void finished(Job& job, const Receipt& receipt) override;

 private:
  struct Submission {
    RpcCallPtr call;
    JobSpec order;
    std::string output_file;
    std::string input;
  };

  void admit(Submission& submission, const std::vector<JobPtr>& after);
  void answer_with_twin(const Submission& submission, const JobPtr& twin) const;
  void store(Submission& submission, const JobPtr& job, std::vector<JobId> after);
  [[nodiscard]] JobPtr twin_of(const JobSpec& order) const;
  void launch_stored(Job& job, StoredLaunch stored);
  [[nodiscard]] PendingJob pending_form(const Job& job, std::optional<std::uint64_t> lineage) const;

  Engine& engine_;
  std::uint64_t boot_;
  std::map<std::pair<Uid, std::string>, Job*> keys_;
  std::map<std::string, JobPtr> uncommitted_;  // By token.
};

}  // namespace bulkhead::server
