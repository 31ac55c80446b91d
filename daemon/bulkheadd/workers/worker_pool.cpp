#include "bulkheadd/workers/worker_pool.hpp"

#include "common/protocol/api.hpp"

namespace bulkhead::server {
namespace {

std::optional<Ending> check_size(const WorkerCall& call, const Worker& worker) {
  const std::uint64_t size = std::max<std::uint64_t>(call.input.bytes.size(), call.input.payload_size);
  const bool is_payload = call.input.payload_size > 0 && worker.channel().dialect() == protocol::Dialect::payloads;
  if (size <= api::kLongestCallData || is_payload) return std::nullopt;
  // It is no failure of the pool's.
  return Ending{
      .outcome = Outcome::not_started,
      .status = exit_status::kOwnError,
      .reason = text("the input is past the size limit of {} for a plain worker; one made with `serve` takes {}",
                     format_size(api::kLongestCallData), format_size(api::kLongestPayload))};
}

}  // namespace

void WorkerPool::configure(const policy::Pool* pool) {
  const bool has_changed = roster_.configure(pool);
  if (has_changed && (size() > 0 || roster_.starts().failure())) succession_.begin_deploy();
  tend();
}

void WorkerPool::restart() {
  succession_.begin_deploy();
  tend();
}

// After anything but a call that found an idle worker, and its answer.
void WorkerPool::tend() {
  assign_calls();
  succession_.advance();
  roster_.fill(std::max(static_cast<unsigned>(unserved_.size()), succession_.owed()));
  roster_.retire_surplus();
  roster_.retire_unused();
  end_hopeless_calls();
  if (succession_.is_deploying()) roster_.await_starts();
  roster_.give_up_slow_starts();
}

void WorkerPool::take(WorkerCall call) {
  unserved_.push_back(std::move(call));
  const bool has_worn_a_worker = assign_calls();
  if (has_worn_a_worker || !unserved_.empty()) tend();
}

// Returns whether a worker has become due for a successor.
bool WorkerPool::assign_calls() {
  bool has_worn_a_worker = false;
  while (Entry* entry = unserved_.empty() ? nullptr : roster_.take_idle()) {
    WorkerCall call = std::move(unserved_.front());
    unserved_.pop_front();
    if (auto refusal = check_size(call, *entry->worker)) {
      end(call, std::move(*refusal));
      roster_.rest(*entry);
      continue;
    }
    entry->worker->serve(std::move(call));
    if (succession_.note_call(*entry)) has_worn_a_worker = true;
  }
  return has_worn_a_worker;
}

// While workers fail to start, a call waits only for one that works or is being tried.
void WorkerPool::end_hopeless_calls() {
  const bool has_hope = roster_.count(&Entry::is_serving) + roster_.coming() > 0;
  std::erase_if(unserved_, [&](const WorkerCall& call) {
    if (has_hope && clock_now() < call.deadline) {
      roster_.tend_at(call.deadline);
      return false;
    }
    if (has_hope) {
      Ending ending = call.timed_out();
      ending.reason += ", while its worker was still starting";
      end(call, std::move(ending));
      roster_.await_starts();
    } else if (roster_.starts().failure()) {
      end(call, start_failure_for(call));
    } else {
      inbox_.tell(lifecycle::NotLaunched{call.job});
    }
    return true;
  });
}

// Returns the worker that has the call.
Worker* WorkerPool::withdraw(JobId job) {
  if (std::erase_if(unserved_, [&](const WorkerCall& call) { return call.job == job; }) > 0) {
    roster_.await_starts();
    roster_.give_up_slow_starts();
  }
  for (auto& [id, entry] : roster_.entries()) {
    if (job_of(id) == job) return entry.worker.get();
  }
  return nullptr;
}

bool WorkerPool::cancel(JobId job, const Ending& ending) {
  Worker* worker = withdraw(job);
  if (worker != nullptr) worker->cancel_call(ending);
  return worker != nullptr;
}

bool WorkerPool::abandon(JobId job) {
  Worker* worker = withdraw(job);
  if (worker != nullptr) worker->abandon_call();
  return worker != nullptr;
}

void WorkerPool::became_ready(Worker& worker) {
  Entry& entry = roster_.entries().at(worker.id());
  roster_.starts().note_duration(clock_now() - worker.started());
  roster_.starts().clear_failure();
  succession_.note_ready(entry);
  roster_.rest(entry);
  tend();
}

void WorkerPool::served(Worker& worker, const WorkerCall& call, Ending ending, Payload output) {
  Entry& entry = roster_.entries().at(worker.id());
  end(call, std::move(ending), std::move(output));
  if (worker.calls_served() == 1 && !roster_.starts().failure()) roster_.starts().forget_backoff();
  roster_.rest(entry);
  if (!entry.is_staying() || !unserved_.empty()) return tend();
  roster_.retire_surplus();
}

void WorkerPool::gone(Worker& worker, const Ending& ending, const Usage& usage) {
  const Entry entry = roster_.remove(worker.id());
  const std::optional<WorkerCall>& call = worker.call();
  const WorkerChannel& channel = worker.channel();
  const bool was_sent_away = entry.is_dismissed && !call;
  const bool by_its_own_fault = is_failure(ending.outcome) && ending.outcome != Outcome::timed_out && !was_sent_away;
  const bool never_worked = worker.calls_served() == 0 && (!channel.has_taken_request() || channel.spoke_out_of_turn());
  const bool failed_to_start = by_its_own_fault && never_worked && !entry.is_outdated &&
                               (roster_.is_wanted() || call || !unserved_.empty()) &&
                               !succession_.excuses(entry, ending, usage);
  succession_.note_gone(entry);
  if (failed_to_start) {
    roster_.starts().note_failure(roster_.spec(), describe(ending), worker.stderr_tail());
    succession_.note_failed_start();
  } else if (by_its_own_fault) {
    roster_.log().write(sd::Level::warning, describe(ending), call ? std::optional(call->job) : std::nullopt);
  }

  const bool never_saw_the_call = by_its_own_fault && !channel.has_taken_request() && !channel.spoke_out_of_turn();
  if (call && never_saw_the_call && !call->is_stopped) {
    unserved_.push_front(*call);
  } else if (call) {
    end(*call, failed_to_start ? start_failure_for(*call) : ending);
  }
  tend();
}

Ending WorkerPool::start_failure_for(const WorkerCall& call) const {
  return Ending::decided(Outcome::failed, call.is_privileged
                                              ? *roster_.starts().failure()
                                              : "the pool's workers cannot start; tell root, who sees why");
}

void WorkerPool::end(const WorkerCall& call, Ending ending, Payload output) {
  inbox_.tell(lifecycle::Exited{
      .job = call.job, .ending = std::move(ending), .ran = clock_now() - call.began, .output = {std::move(output)}});
}

std::optional<JobId> WorkerPool::job_of(JobId worker) const {
  const auto entry = roster_.entries().find(worker);
  if (entry == roster_.entries().end() || !entry->second.worker->call()) return std::nullopt;
  return entry->second.worker->call()->job;
}

std::vector<api::Worker> WorkerPool::views() const {
  std::vector<api::Worker> views;
  for (const auto& [id, entry] : roster_.entries()) {
    const Worker& worker = *entry.worker;
    views.push_back(
        {worker.state(), clock_now() - worker.started(), worker.calls_served(), job_of(id), entry.is_outdated});
  }
  return views;
}

}  // namespace bulkhead::server
