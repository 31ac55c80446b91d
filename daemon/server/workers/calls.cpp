#include "server/workers/calls.hpp"

#include "base/text.hpp"
#include "base/units.hpp"
#include "server/socket/router.hpp"
#include "server/watch/views.hpp"

namespace bulkhead::server {
namespace {

Errand& as_errand(Job& job) { return static_cast<Errand&>(job); }

void reply(Errand& job) {
  Call& call = *job.call;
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

  auto errand = std::make_shared<Errand>();
  errand->record.kind = JobKind::call;
  errand->record.user = call->caller().identity.uid;
  errand->record.user_name = call->caller().user.name;
  errand->record.pool = std::move(*pool);
  errand->record.command = "(a call)";
  errand->record.terms.timeout = request.timeout;
  errand->sponsor = this;
  errand->call = call;
  errand->input = std::move(request.input.data);
  engine_.find_parent(call,
                      [this, job = JobPtr(std::move(errand))](std::optional<JobId> parent) { admit(job, parent); });
}

void Calls::admit(const JobPtr& job, std::optional<JobId> parent) {
  const CallPtr& call = as_errand(*job).call;
  if (!call->is_open()) return;
  if (const auto fault = check_pool(engine_, call->caller(), job->record)) return call->fail(*fault);
  if (!engine_.policy().find_pool(job->record.pool)->spec.worker) {
    return call->fail(wire::fault(wire::error::kInvalid,
                                  "pool '{}' has no worker to call; give it `worker:`, or use run", job->record.pool));
  }
  job->arrived = clock_now();
  const core::JoinId join = engine_.open_join(parent, [job] { reply(as_errand(*job)); });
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
  Errand& errand = as_errand(job);
  if (job.life().progress.in_fallback) {
    const auto& worker = engine_.policy().find_pool(job.record.pool)->spec.worker;
    return engine_.launch(job,
                          {.argv = worker ? worker->command : Words(),
                           .surroundings = surroundings_of(errand.call->caller()),
                           .stdio = keeper::Stdio::captured,
                           .input = errand.input,
                           .output_limit = api::kLongestCapture,
                           .tethered = true},
                          {});
  }
  if (engine_.drop_if_barred(job, errand.call->caller().identity)) return;
  const auto timeout = engine_.timeout_of(job);
  errand.began = clock_now();
  errand.deadline = timeout ? errand.began + *timeout : kNever;
  crews_.at(job.record.pool).take({job.shared_from_this(), &errand});
}

bool Calls::stop_unlaunched(Job& job) { return crews_.at(job.record.pool).stop(job, *job.life().stop); }

}  // namespace bulkhead::server
