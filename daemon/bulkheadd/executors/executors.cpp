#include "bulkheadd/executors/executors.hpp"

#include <unistd.h>

#include "common/base/overloaded.hpp"
#include "common/os/procfs.hpp"
#include "core/lifecycle/saved_forms.hpp"

namespace bulkhead::server {
namespace {

// As after Ctrl-Z. It cannot come back before it is continued.
bool has_a_stopped_client(const lifecycle::Job& job) {
  const auto client = job.run_state->token.empty() ? std::nullopt : os::status_of(job.run_state->client);
  return client && client->state == 'T' && os::user_of(client->pid) == job.record.user;
}

// A reload may have taken the user off the pool's allow list since the job was admitted.
Result<> check_allowed(const lifecycle::Job& job, const Identity& user) {
  if (is_allowed(user, job.pool->spec())) return {};
  return fail("user {} is no longer on the allow list of pool '{}'", job.record.user_name, job.record.pool);
}

}  // namespace

bool is_allowed(const Identity& user, const PoolSpec& pool) {
  return !pool.allow || user.uid == 0 || user.uid == ::geteuid() || pool.allow->admits(user);
}

void Executors::carry_out(const lifecycle::ExecutorEffect& effect) {
  std::visit(Overloaded{
                 [this](const lifecycle::Launch& one) {
                   const Result<> launched = launch(one);
                   if (launched) return;
                   inbox_.tell(lifecycle::Declined{one.job->id(),
                                                   Ending::decided(Outcome::not_started, launched.error().message)});
                 },
                 [this](const lifecycle::Stop& one) { stop(one); },
                 [this](const lifecycle::Recall& one) { processes_.send(one.job, keeper::Recall{one.job}); },
                 [this](const lifecycle::SendSignal& one) {
                   processes_.send(one.job, keeper::Signal{one.job, one.signal});
                 },
                 [this](const lifecycle::Acknowledge& one) { keeper_.acknowledge(one.job); },
                 [this](const lifecycle::Unclaimed& one) {
                   if (has_a_stopped_client(*one.job)) return inbox_.tell(lifecycle::ClientIsStopped{one.job->id()});
                   inbox_.tell(lifecycle::Disclaim{one.job->id()});
                 },
                 [this](const lifecycle::NoteLease& one) { check_noted(leases_.add(saved_lease(*one.job))); },
                 [this](const lifecycle::ForgetLease& one) { check_noted(leases_.remove(one.job)); },
             },
             effect);
}

Result<> Executors::launch(const lifecycle::Launch& launch) {
  const lifecycle::Job& job = *launch.job;
  Owner* owner = launch.owner ? find_owner_(*launch.owner) : nullptr;
  if (owner == nullptr && !launch.stored) return fail("its client went away");
  if (job.runs_on_worker()) {
    TRY(check_allowed(job, owner->caller().identity));
    workers_.launch(launch, *owner);
    return {};
  }
  const keeper::Stdio stored_stdio = job.record.logged ? keeper::Stdio::logged : keeper::Stdio::file;
  Command command =
      launch.stored ? Command{.program = launch.stored, .stdio = stored_stdio} : TRY(owner->command_for(job));
  TRY(check_allowed(job, command.program->context.identity));
  processes_.launch(launch, job.pool->spec(), std::move(command));
  return {};
}

// Refusing every lease would do more harm than a limit that a restart may pass for a moment.
void Executors::check_noted(const Result<>& written) {
  if (written || !lease_errors_.admit()) return;
  sd::log(sd::Level::error, written.error().message + "; a restart would not know which are held");
}

void Executors::stop(const lifecycle::Stop& stop) {
  const lifecycle::Job& job = *stop.job;
  if (!job.runs_on_worker()) return processes_.send(job.id(), keeper::Stop{job.id(), stop.ending});
  if (!workers_.stop(job, stop.ending)) inbox_.tell(lifecycle::Declined{job.id()});
}

}  // namespace bulkhead::server
