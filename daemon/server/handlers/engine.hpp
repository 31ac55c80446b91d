#pragma once

#include <map>

#include "model/config.hpp"
#include "policy/scheduler.hpp"
#include "server/executors/keeper_link.hpp"
#include "server/handlers/job.hpp"
#include "server/rpc/rpc_call.hpp"
#include "server/storage/async_store.hpp"
#include "server/storage/ids.hpp"

namespace bulkhead::server {

constexpr Duration kTimeToReconnect = 10s;  // For the clients of an earlier daemon.

class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  virtual void job_queued(const Job& /*job*/) {}
  virtual void job_started(const Job& /*job*/) {}
  virtual void job_finished(const Job& /*job*/) {}
  virtual void happened(const policy::Effect& /*effect*/) {}
};

// What every part of the daemon shares.
struct Context {
  event::Loop& loop;
  AsyncStore& archive;
  KeeperLink& keeper;
  Ids& ids;
  const Settings& settings;  // A reload changes them in place.
  const std::string& state_dir;
  const std::string& socket_path;
};

// Ties the scheduler to the world: it carries out the effects, and feeds the keeper's results back in.
class Engine {
 public:
  explicit Engine(const Context& context);

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] const policy::Scheduler& policy() const { return scheduler_; }

  // For events. Their effects are carried out when the present callback has returned, or by `settle`.
  policy::Scheduler& tell();
  void settle();

  // Runs `task` once, when no job has a slot. It replaces an earlier one.
  void when_idle(os::Task task);
  void observe(Observer& observer) { observers_.push_back(&observer); }

  // Jobs stay here until their result is in the store.
  [[nodiscard]] const std::map<JobId, JobPtr>& jobs() const { return jobs_; }
  [[nodiscard]] JobPtr find(JobId id) const;

  // Whether a request that was first sent then may have been accepted by the last daemon, and is back in time.
  [[nodiscard]] bool is_from_before(Instant sent) const;
  // Gives the job its id and submits it.
  std::optional<protocol::Fault> admit(const JobPtr& job, std::optional<policy::WaitId> owner,
                                       std::vector<JobId> after = {});
  void restore(const JobPtr& job, std::vector<JobId> after, std::optional<Instant> since);

  policy::WaitId open_join(std::optional<JobId> parent, os::Task on_release);

  // Finds the job that the caller belongs to. It may answer before it returns.
  template <class Done>
  void find_parent(const RpcCallPtr& call, Done done) {
    if (scheduler_.started_jobs() == 0) return done(std::nullopt);
    if (const auto& tree = call->caller().tree) return done(*tree ? std::optional(job_for_(**tree)) : std::nullopt);
    context_.keeper.identify(call->caller().pid, [this, call, done = std::move(done)](std::optional<JobId> tree) {
      call->caller().tree = tree;
      find_parent(call, done);
    });
  }

  // Warm workers are not jobs, but stand for the call that they serve.
  void set_stand_ins(std::function<JobId(JobId)> job_for) { job_for_ = std::move(job_for); }
  [[nodiscard]] JobId job_for(JobId tree) const { return job_for_(tree); }

  // `order` has the job's own command and surroundings; the pool's terms and any fallback are filled in here.
  void launch(Job& job, keeper::Launch order, os::SharedFds fds);

  // A reload may have taken the user off the pool's allow list since the job was admitted. It then ends unstarted.
  [[nodiscard]] bool drop_if_barred(const Job& job, const Identity& user);
  [[nodiscard]] std::optional<Duration> timeout_of(const Job& job) const;
  void take_result(keeper::Ended ended);

  // Settles which of the launches that were under way the keeper has, and lets new ones go ahead.
  void reconcile(keeper::Welcome welcome);
  void stop_launching();
  [[nodiscard]] bool can_launch() const { return launching_; }

 private:
  void carry_out(const policy::Start& start);
  void carry_out(const policy::Stop& stop);
  void carry_out(const policy::BackOff& back_off);
  void carry_out(policy::Finished& finished);
  void carry_out(const policy::Release& release);
  void record(const JobPtr& job, const Receipt& receipt);

  Context context_;
  policy::Scheduler scheduler_;
  std::map<JobId, JobPtr> jobs_;
  std::unordered_map<policy::WaitId, os::Task> on_release_;
  std::vector<Observer*> observers_;
  std::function<JobId(JobId)> job_for_ = [](JobId tree) { return tree; };
  os::Task when_idle_;
  event::Timer timer_;
  Instant born_ = clock_now();
  Instant reconnect_by_ = kNever;  // Set when it begins to serve.
  bool launching_ = false;
  bool unsettled_ = false;
  bool settling_ = false;
};

protocol::Fault fault_for(const policy::Refusal& refusal, const std::string& pool);

// Root and the daemon's owner are on every allow list.
bool is_allowed(const Identity& user, const PoolSpec& pool);

// The names of the variables that bulkhead sets for a job, which it never takes from the caller.
bool is_own_variable(std::string_view entry);

}  // namespace bulkhead::server
