// Cancel, CancelMany and CancelAll. Once the caller is told, a crash does not undo it.
#include "bulkheadd/handlers/methods.hpp"
#include "bulkheadd/telemetry/views.hpp"

namespace bulkhead::server {
namespace {

constexpr std::size_t kMostSearchedInATurn = 2000;
constexpr std::size_t kMostCancelledInATurn = api::CancelMany::kMost;

Ending cancelled_by(const Caller& caller) {
  return Ending::decided(Outcome::cancelled, "cancelled by " + caller.user.name);
}

bool may_cancel(const Caller& caller, Uid owner) { return caller.privileged || caller.identity.uid == owner; }

const policy::Wait* find_batch(const policy::Pools& pools, JobId id) {
  for (const auto& [name, pool] : pools) {
    for (const policy::Wait* wait : pool.batches) {
      if (wait->batch->terms.id == id) return wait;
    }
  }
  return nullptr;
}

// One that was queued has its outcome, though the store does not yet.
api::Job view_of_cancelled(const lifecycle::Job& job) {
  const auto* ended = job.in<lifecycle::Ended>();
  return ended != nullptr ? view_of(*ended->report, wording::kOperator) : view_of(job, wording::kOperator);
}

class Cancel : public Requester {
 public:
  Cancel(const JobServices& services, RpcCallPtr call, JobId job) : Requester(services, std::move(call)), job_(job) {}

 private:
  void begin() override {
    const bool is_a_job = services_.jobs.find(job_) != nullptr;
    if (const policy::Wait* batch = is_a_job ? nullptr : find_batch(services_.rules.pools, job_)) return cancel(*batch);
    find_own({job_}, {}, [this](const lifecycle::History& history) {
      if (!history.jobs.contains(job_)) return cancel(*services_.jobs.find(job_));
      call_->reply(api::JobReply{view_of(*history.jobs.at(job_), wording::kOperator)});
      close();
    });
  }

  void cancel(const lifecycle::Job& job) {
    tell(lifecycle::Cancel{id(), {job_}, cancelled_by(caller())});
    view_ = view_of_cancelled(job);
  }

  void cancel(const policy::Wait& wait) {
    const policy::Batch& batch = *wait.batch;
    if (!may_cancel(caller(), batch.terms.user)) {
      return fail(protocol::fault(protocol::error::kNotPermitted, "batch {} is another user's", job_));
    }
    const Requester* owner = services_.requesters.find(wait.id);
    view_ = {.id = job_,
             .pool = batch.pool->name(),
             .state = batch.begun ? JobState::running : JobState::queued,
             .kind = JobKind::batch,
             .user = owner != nullptr ? owner->caller().user.name : "",
             .uid = batch.terms.user,
             .batch = job_};
    tell(lifecycle::CallOff{wait.id, cancelled_by(caller())});
    tell(lifecycle::Cancel{.request = id()});
  }

  void on(const lifecycle::LastReply& release) override {
    if (release.refusal) return fail(fault_for(*release.refusal));
    call_->reply(api::JobReply{std::move(view_)});
    close();
  }

  JobId job_;
  api::Job view_;
};

class CancelMany : public Requester {
 public:
  CancelMany(const JobServices& services, RpcCallPtr call, std::vector<JobId> ids)
      : Requester(services, std::move(call)), ids_(std::move(ids)) {}

 private:
  void begin() override {
    ids_.resize(std::min(ids_.size(), kMostCancelledInATurn));
    const auto is_taken = [this](JobId id) {
      const lifecycle::Job* job = services_.jobs.find(id);
      return job != nullptr && !job->is_finished() && caller().owns(job->record);
    };
    ids_.erase(std::ranges::find_if_not(ids_, is_taken), ids_.end());
    std::vector<const lifecycle::Job*> jobs;
    for (const JobId job : ids_) jobs.push_back(services_.jobs.find(job));
    tell(lifecycle::Cancel{id(), ids_, cancelled_by(caller())});
    for (const lifecycle::Job* job : jobs) reply_.jobs.push_back(view_of_cancelled(*job));
  }

  void on(const lifecycle::LastReply& release) override {
    if (release.refusal) return fail(fault_for(*release.refusal));
    call_->reply(reply_);
    close();
  }

  std::vector<JobId> ids_;
  api::JobsReply reply_;
};

// The jobs of one CancelAll, the oldest first.
struct Sweep {
  std::string pool;
  std::vector<JobId> jobs = {};
  JobId searched_to = 0;
  bool is_complete = false;
  std::uint64_t count = 0;
};

// Cancels some of a sweep's jobs, and leaves the rest to the next. It begins with the newest, so that no slot comes
// free for a job that is about to be cancelled, and no job starts for the failure of an earlier one.
class CancelSome : public Requester {
 public:
  CancelSome(const JobServices& services, RpcCallPtr call, Sweep sweep)
      : Requester(services, std::move(call)), sweep_(std::move(sweep)) {}

 private:
  void begin() override { sweep_.is_complete ? cancel() : search(); }

  void search() {
    const lifecycle::JobTable::List& all = services_.jobs.all();
    auto entry = all.lower_bound(sweep_.searched_to);
    for (std::size_t searched = 0; entry != all.end() && searched < kMostSearchedInATurn; ++entry, ++searched) {
      const lifecycle::Job& job = **entry;
      const bool is_meant = job.record.pool == sweep_.pool && may_cancel(caller(), job.record.user);
      if (is_meant && !job.is_finished() && !job.in<lifecycle::Held>()) sweep_.jobs.push_back(job.id());
    }
    if (entry != all.end()) {
      sweep_.searched_to = (*entry)->id();
      return services_.loop.post(while_open([this] { search(); }));
    }
    sweep_.is_complete = true;
    sweep_.count = sweep_.jobs.size();
    call_off_batches();
    cancel();
  }

  void call_off_batches() {
    const policy::Pool* pool = services_.rules.pools.find(sweep_.pool);
    if (pool == nullptr) return;
    std::vector<lifecycle::RequestId> batches;
    for (const policy::Wait* wait : pool->batches) {
      if (may_cancel(caller(), wait->batch->terms.user)) batches.push_back(wait->id);
    }
    for (const lifecycle::RequestId batch : batches) tell(lifecycle::CallOff{batch, cancelled_by(caller())});
  }

  void cancel() {
    std::vector<JobId>& jobs = sweep_.jobs;
    const std::size_t count = std::min(jobs.size(), kMostCancelledInATurn);
    tell(lifecycle::Cancel{
        id(), {jobs.rbegin(), jobs.rbegin() + static_cast<std::ptrdiff_t>(count)}, cancelled_by(caller())});
    jobs.resize(jobs.size() - count);
  }

  void on(const lifecycle::LastReply& release) override {
    if (release.refusal) return fail(fault_for(*release.refusal));
    if (sweep_.jobs.empty()) {
      call_->reply(api::CancelAll::Out{sweep_.count});
    } else {
      start<CancelSome>(services_, call_, std::move(sweep_));
    }
    close();
  }

  Sweep sweep_;
};

}  // namespace

void cancel(const JobServices& services, const RpcCallPtr& call, const api::Cancel::In& request) {
  start<Cancel>(services, call, request.id);
}

void cancel_many(const JobServices& services, const RpcCallPtr& call, api::CancelMany::In request) {
  start<CancelMany>(services, call, std::move(request.ids));
}

void cancel_all(const JobServices& services, const RpcCallPtr& call, const api::CancelAll::In& request) {
  const policy::Pools& pools = services.rules.pools;
  if (pools.find(request.pool) == nullptr) return call->fail(no_such_pool(pools, request.pool));
  start<CancelSome>(services, call, Sweep{request.pool});
}

}  // namespace bulkhead::server
