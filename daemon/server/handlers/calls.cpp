#include "server/handlers/calls.hpp"

#include "base/text.hpp"
#include "base/units.hpp"
#include "server/rpc/router.hpp"
#include "server/telemetry/views.hpp"

namespace bulkhead::server {
namespace {

WorkerCall& as_worker_call(Job& job) { return static_cast<WorkerCall&>(job); }

void reply(WorkerCall& job) {
  RpcCall& call = *job.call;
  if (job.result() == nullptr)
    return call.fail({protocol::error::kUnavailable, "cancelled: the job that this call came from has ended"});
  const JobResult& result = *job.result();
  if (job.life().usage.output_dropped > 0) {
    return call.fail(protocol::fault(protocol::error::kLimitExceeded, "the fallback wrote more than {}",
                                     format_size(api::kLongestCapture)));
  }
  call.reply(api::Call::Out{{std::move(job.life().stdout)},
                            result.answer().status,
                            result.ending.outcome,
                            reason_for(result),
                            result.fallback.has_value()});
}

}  // namespace

Calls::Calls(Engine& engine) : engine_(engine) {
  engine.set_stand_ins([this](JobId tree) {
    for (const auto& [pool, workers] : pools_) {
      if (const auto job = workers.job_of(tree)) return *job;
    }
    return tree;
  });
}

void Calls::reconfigure() {
  for (const auto& [name, pool] : engine_.policy().pools()) {
    if (pool.spec.worker) pools_.try_emplace(name, engine_, parser_, pool.spec);
  }
  for (auto& [name, workers] : pools_) workers.configure(engine_.policy().find_pool(name));
  std::erase_if(pools_, [this](const auto& entry) {
    return entry.second.size() == 0 && !engine_.policy().find_pool(entry.first);
  });
}

const WorkerPool* Calls::workers_of(const std::string& pool) const {
  const auto workers = pools_.find(pool);
  return workers == pools_.end() ? nullptr : &workers->second;
}

void Calls::call(const RpcCallPtr& call, api::Call::In request) {
  if (const auto fault = check_timeout("timeout", request.timeout)) return call->fail(*fault);
  if (request.input.data.size() > api::kLongestCallData) {
    return call->fail(invalid_parameter({"input", "is past the size limit of " + format_size(api::kLongestCallData)}));
  }
  auto pool = choose_pool(engine_, request.pool);
  if (!pool) return call->fail(pool.error());

  auto worker_call = std::make_shared<WorkerCall>();
  worker_call->record.kind = JobKind::call;
  worker_call->record.user = call->caller().identity.uid;
  worker_call->record.user_name = call->caller().user.name;
  worker_call->record.pool = std::move(*pool);
  worker_call->record.command = "(a call)";
  worker_call->record.terms.timeout = request.timeout;
  worker_call->sponsor = this;
  worker_call->call = call;
  worker_call->input = std::move(request.input.data);
  engine_.find_parent(
      call, [this, job = JobPtr(std::move(worker_call))](std::optional<JobId> parent) { admit(job, parent); });
}

void Calls::admit(const JobPtr& job, std::optional<JobId> parent) {
  const RpcCallPtr& call = as_worker_call(*job).call;
  if (!call->is_open()) return;
  if (const auto fault = check_pool(engine_, call->caller(), job->record)) return call->fail(*fault);
  if (!engine_.policy().find_pool(job->record.pool)->spec.worker) {
    return call->fail(protocol::fault(
        protocol::error::kInvalid, "pool '{}' has no worker to call; give it `worker:`, or use run", job->record.pool));
  }
  job->arrived = clock_now();
  const policy::WaitId join = engine_.open_join(parent, [job] { reply(as_worker_call(*job)); });
  const auto abandon = [this, join] {
    engine_.tell().abandon(join, Ending::decided(Outcome::cancelled, "cancelled: its client went away"), clock_now());
  };
  if (const auto fault = engine_.admit(job, join)) {
    call->fail(*fault);
    abandon();
  } else {
    call->on_hangup(abandon);
    engine_.tell().seal(join);
  }
  engine_.settle();
}

void Calls::launch(Job& job) {
  WorkerCall& worker_call = as_worker_call(job);
  if (job.life().progress.in_fallback) {
    const auto& worker = engine_.policy().find_pool(job.record.pool)->spec.worker;
    return engine_.launch(job,
                          {.argv = worker ? worker->command : Words(),
                           .surroundings = surroundings_of(worker_call.call->caller()),
                           .stdio = keeper::Stdio::captured,
                           .input = Payload(worker_call.input),
                           .output_limit = api::kLongestCapture,
                           .tethered = true},
                          {});
  }
  if (engine_.drop_if_barred(job, worker_call.call->caller().identity)) return;
  const auto timeout = engine_.timeout_of(job);
  worker_call.began = clock_now();
  worker_call.deadline = timeout ? worker_call.began + *timeout : kNever;
  pools_.at(job.record.pool).take({job.shared_from_this(), &worker_call});
}

bool Calls::stop_unlaunched(Job& job) { return pools_.at(job.record.pool).stop(job, *job.life().stop); }

}  // namespace bulkhead::server
