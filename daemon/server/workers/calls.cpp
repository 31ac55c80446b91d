#include "server/workers/calls.hpp"

#include "base/text.hpp"
#include "base/units.hpp"
#include "server/socket/router.hpp"
#include "server/watch/views.hpp"

namespace bulkhead::server {
namespace {

void reply(Call& call, Job& job) {
  if (job.result() == nullptr)
    return call.fail({wire::error::kUnavailable, "cancelled: the job that this call came from has ended"});
  const JobResult& result = *job.result();
  if (job.life().usage.output_dropped > 0) {
    return call.fail(
        wire::fault(wire::error::kLimitExceeded, "the fallback wrote more than {}", format_size(api::kLongestCapture)));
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
    for (const auto& [pool, crew] : crews_) {
      if (const auto job = crew.job_of(tree)) return *job;
    }
    return tree;
  });
}

void Calls::reconfigure() {
  for (const auto& [name, pool] : engine_.policy().pools()) {
    if (pool.spec.worker) crews_.try_emplace(name, engine_, parser_, pool.spec);
  }
  for (auto& [name, crew] : crews_) crew.configure(engine_.policy().find_pool(name));
  std::erase_if(crews_, [this](const auto& entry) {
    return entry.second.size() == 0 && !engine_.policy().find_pool(entry.first);
  });
}

const Crew* Calls::crew_of(const std::string& pool) const {
  const auto crew = crews_.find(pool);
  return crew == crews_.end() ? nullptr : &crew->second;
}

void Calls::call(const CallPtr& call, api::Call::In request) {
  if (const auto fault = check_timeout("timeout", request.timeout)) return call->fail(*fault);
  if (request.input.data.size() > api::kLongestCallData) {
    return call->fail(invalid_parameter({"input", "is past the size limit of " + format_size(api::kLongestCallData)}));
  }
  auto pool = choose_pool(engine_, request.pool);
  if (!pool) return call->fail(pool.error());

  const auto errand = std::make_shared<Errand>(Errand{std::make_shared<Job>(), std::move(request.input.data)});
  errand->job->record = {.kind = JobKind::call,
                         .user = call->caller().identity.uid,
                         .pool = std::move(*pool),
                         .command = "(a call)",
                         .user_name = call->caller().user.name,
                         .terms = {.timeout = request.timeout}};
  errand->job->sponsor = this;
  engine_.find_parent(call, [this, call, errand](std::optional<JobId> parent) { admit(call, errand, parent); });
}

void Calls::admit(const CallPtr& call, const std::shared_ptr<Errand>& errand, std::optional<JobId> parent) {
  const JobPtr& job = errand->job;
  if (!call->is_open()) return;
  if (const auto fault = check_pool(engine_, call->caller(), job->record)) return call->fail(*fault);
  if (!engine_.policy().find_pool(job->record.pool)->spec.worker) {
    return call->fail(wire::fault(wire::error::kInvalid,
                                  "pool '{}' has no worker to call; give it `worker:`, or use run", job->record.pool));
  }
  job->arrived = clock_now();
  const core::JoinId join = engine_.open_join(parent, [call, job] { reply(*call, *job); });
  const auto abandon = [this, join] {
    engine_.tell().abandon(join, Ending::decided(Outcome::cancelled, "cancelled: its client went away"), clock_now());
  };
  if (const auto fault = engine_.admit(job, join)) {
    call->fail(*fault);
    abandon();
  } else {
    requests_[job->record.id] = {call, errand};
    call->on_hangup(abandon);
    engine_.tell().seal(join);
  }
  engine_.settle();
}

void Calls::launch(Job& job) {
  const Request& request = requests_.at(job.record.id);
  Errand& errand = *request.errand;
  if (job.life().progress.in_fallback) {
    const auto& worker = engine_.policy().find_pool(job.record.pool)->spec.worker;
    return engine_.launch(job,
                          {.argv = worker ? worker->command : Words(),
                           .surroundings = surroundings_of(request.call->caller()),
                           .stdio = keeper::Stdio::captured,
                           .input = errand.input,
                           .output_limit = api::kLongestCapture,
                           .tethered = true},
                          {});
  }
  const auto timeout = engine_.timeout_of(job);
  errand.began = clock_now();
  errand.deadline = timeout ? errand.began + *timeout : kNever;
  crews_.at(job.record.pool).take(request.errand);
}

bool Calls::stop_unlaunched(Job& job) { return crews_.at(job.record.pool).stop(job, *job.life().stop); }

void Calls::finished(Job& job, const Receipt& /*receipt*/) { requests_.erase(job.record.id); }

}  // namespace bulkhead::server
