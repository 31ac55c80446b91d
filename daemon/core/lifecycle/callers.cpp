#include "core/lifecycle/callers.hpp"

#include <csignal>

#include "core/lifecycle/saved_forms.hpp"
#include "core/policy/tokens.hpp"

namespace bulkhead::lifecycle {

void Callers::on(const Nest& event) {
  Request* request = requests_.find(event.request);
  Job* parent = core_.jobs.find(event.parent);
  if (request != nullptr && parent != nullptr) policy::WaitGraph::nest(*request, *parent);
}

void Callers::on(const Watch& event) {
  Request* request = requests_.find_unsealed(event.request);
  if (request == nullptr) return;
  std::vector<policy::Job*> unfinished;
  for (const JobId id : event.jobs) {
    Job* job = core_.jobs.find(id);
    if (job != nullptr && !job->is_finished()) {
      unfinished.push_back(job);
    } else if (job != nullptr) {
      outcomes_.tell_when_final(*request, *job);
    } else if (event.history != nullptr && event.history->jobs.contains(id)) {
      core_.to_request(request->id, Deliver{event.history->jobs.at(id)});
    } else {
      return requests_.refuse(*request, NoSuchJob{id});
    }
  }
  if (const auto refusal = core_.scheduler.waits().watch(*request, unfinished)) {
    requests_.refuse(*request, widen(*refusal));
  }
}

void Callers::on(const Seal& event) {
  if (Request* request = requests_.find(event.request)) requests_.seal(*request);
}

// A signal that ends programs is the job's own business only if that is a single one, and runs.
void Callers::on(const Signal& event) {
  Request* request = requests_.find(event.request);
  if (request == nullptr) return;
  if (event.signal == SIGSTOP || event.signal == SIGCONT) request->is_suspended = event.signal == SIGSTOP;
  std::vector<Job*> launched;
  for (policy::Job* job : request->pending) {
    if (job->owner != request) continue;
    job->pool->set_stopped(*job, request->is_suspended);
    if (from(*job).in<Launched>()) launched.push_back(&from(*job));
  }
  if (event.ends_programs && (request->batch || launched.empty())) {
    return requests_.call_off(*request, Ending::cancelled_by(event.signal));
  }
  for (Job* job : launched) {
    if (event.ends_programs) job->is_unwanted = true;
    core_.to_executor(SendSignal{job->id(), event.signal});
  }
}

void Callers::on(const GiveUp& event) {
  if (Request* request = requests_.find(event.request)) requests_.give_up(*request);
}

void Callers::on(const Close& event) {
  Request* request = requests_.find(event.request);
  if (request == nullptr) return;
  for (const JobId id : request->delivering) outcomes_.end_delivery(id, false);
  requests_.close(*request);
}

void Callers::on(const Delivered& event) {
  Request* request = requests_.find(event.request);
  if (request != nullptr && request->delivering.erase(event.job) > 0) outcomes_.end_delivery(event.job, true);
}

void Callers::on(const Cancel& event) {
  if (Request* request = requests_.find(event.request)) request->cancels = event.jobs;
  for (const JobId id : event.jobs) {
    if (Job* job = core_.jobs.find(id)) core_.scheduler.cancel(*job, event.ending, core_.now.instant);
  }
}

void Callers::on(const CallOff& event) {
  if (Request* batch = requests_.find(event.batch)) requests_.call_off(*batch, event.ending);
}

void Callers::on(const SetPriority& event) {
  if (Job* job = core_.jobs.find(event.job); job != nullptr && !job->is_started() && !job->is_finished()) {
    job->pool->set_priority(*job, event.priority);
    if (job->is_detached) core_.to_store(Save{pending_form(*job, core_.boot)});
  }
  core_.to_store(Sync{event.request});
}

void Callers::on(const ReportTokens& event) {
  const Request* request = requests_.find(event.request);
  if (request == nullptr || request->pending.size() != 1) return;
  // What comes before an attempt's streams is about the attempt before it.
  Job& job = from(**request->pending.begin());
  if (job.in<Launched>()) policy::take_report(job, event.report);
}

void Callers::on(const Synced& event) {
  Request* request = requests_.find_unsealed(event.request);
  if (request == nullptr) return;
  for (const JobId id : request->cancels) {
    const Job* job = core_.jobs.find(id);
    if (job != nullptr && !stays_cancelled(*job)) request->refusal = NotDurable();
  }
  requests_.seal(*request);
}

bool Callers::stays_cancelled(const Job& job) const {
  if (!job.is_detached || job.run_state->is_stop_saved) return true;
  if (core_.store == StoreState::unusable) return job.run_state->was_with_keeper;  // Only the keeper knows of it.
  return job.final_report() != nullptr;
}

}  // namespace bulkhead::lifecycle
