// One machine for some seconds. Clients, jobs and an operator do random things, and daemon, keeper, disk and
// connections fail. Then the faults stop, and everything must come to an end.
#pragma once

#include "clients.hpp"
#include "holders.hpp"

namespace bulkhead::simulation {

class World : lifecycle::IdSource {
 public:
  World(std::uint64_t seed, Tally& tally);

  // Throws Broken.
  void run();

 private:
  [[nodiscard]] Result<JobId> peek() override { return next_id_; }
  JobId take() override { return next_id_++; }

  void run_until(Instant end);
  void disturb();
  void come_to_rest();
  void trace_jobs() const;

  // The operator.
  PoolSpec make_pool(const std::string& name);
  void reload();
  void control();
  void stall();

  // Clients.
  [[nodiscard]] const lifecycle::Job* any_job(bool detached_only);
  void add_work(Clients::Request& request, JobKind kind, const std::string& pool, unsigned depth);
  void make_request(std::optional<JobId> parent, unsigned depth);
  JobClaim any_claim(const std::string& pool);
  JobRecord want_lease(const std::string& pool, unsigned depth);
  [[nodiscard]] const std::string& any_pool();
  void submit_many();
  void submit_claims();
  void flood();
  void cancel_one();
  bool make_nested_requests(JobId parent, WorkId work);

  // Faults.
  void start_daemon();
  void crash_daemon();
  void stop_daemon();
  void reboot();
  void fail_keeper();
  void fail_disk();

  Tally& tally_;
  Timeline time_;
  Oracle oracle_{tally_};
  Disk disk_{time_, tally_};
  Keeper keeper_;
  Clients clients_{time_, oracle_, disk_, keeper_, tally_};
  Holders holders_;
  std::map<JobId, SavedLease> leases_;
  Daemon::Surroundings surroundings_;
  std::shared_ptr<Daemon> daemon_;

  bool is_calm_ = false;
  bool is_stable_;  // Its configuration never changes.
  bool has_claims_;
  unsigned crash_odds_;
  JobId next_id_ = 1;
  std::uint64_t boot_ = 1;
  lifecycle::Configure configuration_;
  std::map<std::string, PoolSpec> known_;
  std::vector<unsigned> depths_;  // By work.
  Duration stalled_{};
};

}  // namespace bulkhead::simulation
