#include "core/lifecycle/admission.hpp"

#include "core/lifecycle/saved_forms.hpp"

namespace bulkhead::lifecycle {
namespace {

template <class Map, class Key>
const typename Map::mapped_type* find_in(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

const JobId* id_in_history(const Offer& offer) {
  return offer.history != nullptr ? find_in(offer.history->tokens, offer.token) : nullptr;
}

const Report* report_in_history(const Offer& offer, JobId id) {
  return offer.history != nullptr ? find_in(offer.history->jobs, id) : nullptr;
}

// The jobs that a new one comes after.
struct Prerequisites {
  std::vector<policy::Job*> unfinished;
  std::vector<JobId> unmet;
  std::optional<Ending> skip;
  std::optional<JobId> unknown;
};

Prerequisites find_prerequisites(JobTable& jobs, const Offer& offer) {
  Prerequisites found;
  for (const JobId id : offer.record.terms->after) {
    Job* job = jobs.find(id);
    const Report* report = report_in_history(offer, id);
    if (job != nullptr ? job->is_call_or_lease() : report == nullptr) return {.unknown = id};
    if (job != nullptr && !job->is_finished()) {
      found.unfinished.push_back(job);
      found.unmet.push_back(id);
      continue;
    }
    const Outcome outcome = (job != nullptr ? job->in<Ended>()->report : *report)->result.ending.outcome;
    const bool has_succeeded = outcome == Outcome::succeeded;
    if (!has_succeeded) found.unmet.push_back(id);
    if (!found.skip && !offer.record.terms->starts_after(id, has_succeeded)) found.skip = Ending::skipped(id, outcome);
  }
  return found;
}

}  // namespace

void Admission::follow_keeper(WallTime lineage_since) {
  lineage_since_ = lineage_since;
  reconnect_by_ = std::min(reconnect_by_, core_.now.instant + kTimeToReconnect);
}

// Whether the last daemon may have accepted it, and it is back in time.
bool Admission::was_accepted(std::optional<WallTime> first_sent) const {
  return first_sent && core_.now.instant_of(*first_sent) < born_ && core_.now.instant < reconnect_by_;
}

void Admission::on(const OpenBatch& event) {
  Request* request = requests_.find_unsealed(event.request);
  if (request == nullptr) return;
  const Result<JobId> id = ids_.peek();
  if (!id) return requests_.refuse(*request, NoId{id.error().message});
  const policy::BatchTerms terms{*id, event.share, event.is_whole || request->deadline, request->user, event.claim};
  const auto refusal =
      core_.scheduler.make_batch(*request, event.pool, terms, was_accepted(event.first_sent), core_.now.instant);
  if (refusal) return requests_.refuse(*request, widen(*refusal));
  request->fails_fast = event.fail_fast;
  core_.to_request(request->id, BatchOpened{ids_.take()});
}

void Admission::on(Offer offer) {
  Request* request = requests_.find_unsealed(offer.request);
  if (request == nullptr) return;
  if (offer.launch) return offer_detached(*request, offer);
  offer_attached(*request, offer);
}

Job* Admission::admit(Request& request, Offer& offer, std::vector<policy::Job*> after) {
  const Result<JobId> id = ids_.peek();
  if (!id) {
    requests_.refuse(request, NoId{id.error().message});
    return nullptr;
  }
  Job& job = core_.jobs.make();
  job.is_detached = offer.launch != nullptr;
  job.executor = offer.executor;
  job.may_go_ahead = offer.may_go_ahead;
  job.record = std::move(offer.record);
  job.record.id = *id;
  job.arrived = core_.now.instant;
  policy::Entry entry{.after = std::move(after)};
  if (!job.is_detached) {
    job.run_state.edit() = {
        .streams = offer.streams, .client = offer.client, .index = offer.index, .token = std::move(offer.token)};
    if (request.batch) job.record.links.edit().batch = request.batch->terms.id;
    if (request.parent != nullptr) job.record.links.edit().parent = request.parent->id();
    if (offer.first_sent) job.arrived = core_.now.instant_of(*offer.first_sent);  // It keeps its place.
    entry = {.owner = &request, .was_accepted = was_accepted(offer.first_sent)};
  }
  job.record.submitted = core_.now.wall - (core_.now.instant - job.arrived);
  if (const auto refusal = core_.scheduler.submit(job, entry, core_.now.instant)) {
    core_.jobs.discard(job);
    requests_.refuse(request, widen(*refusal));
    return nullptr;
  }
  ids_.take();
  core_.jobs.add(job);
  core_.notify(JobQueued{&job});
  return &job;
}

void Admission::offer_attached(Request& request, Offer& offer) {
  if (const auto id = core_.jobs.find_by_token(offer.token)) return claim(request, offer, *core_.jobs.find(*id));
  if (const JobId* id = id_in_history(offer)) {
    return outcomes_.deliver(request, {*report_in_history(offer, *id), offer.index, {.is_cut = true}});
  }
  if (!offer.token.empty() && offer.first_sent && *offer.first_sent < lineage_since_) {
    // Daemon and keeper have both died since it was sent, and with them all knowledge of whether it ran.
    FinishedJob lost{std::move(offer.record),
                     {.ending = Ending::lost("the daemon and the keeper both died, and it may have run"),
                      .finished = core_.now.wall}};
    lost.record.submitted = *offer.first_sent;
    return outcomes_.deliver(request, {std::make_shared<const FinishedJob>(std::move(lost)), offer.index});
  }
  Job* job = admit(request, offer, {});
  if (job != nullptr && request.called_off) core_.scheduler.cancel(*job, *request.called_off, core_.now.instant);
}

// The job is an earlier daemon's, or its first caller has hung up.
void Admission::claim(Request& request, const Offer& offer, Job& job) {
  if (job.owner != nullptr) return requests_.refuse(request, TokenInUse());
  if (!job.is_finished()) {
    if (const auto refusal = core_.scheduler.adopt(request, job)) {
      return requests_.refuse(request, widen(*refusal));
    }
  }
  core_.jobs.set_unclaimed(job, false);
  RunState& run_state = job.run_state.edit();
  run_state.index = offer.index;
  run_state.client = offer.client;
  // Its owner must learn that this is not the first attempt.
  run_state.streams = offer.streams == Streams::ready ? Streams::ready : Streams::on_demand;
  if (job.is_finished()) return outcomes_.deliver(request, job);
  if (job.is_stopped) job.pool->set_stopped(job, false);
  if (request.called_off) return core_.scheduler.cancel(job, *request.called_off, core_.now.instant);
  if (job.in<Granted>()) attempts_.proceed(job);
}

void Admission::on(const ResumeLease& event) {
  Request* request = requests_.find_unsealed(event.request);
  if (request == nullptr) return;
  Job* job = core_.jobs.find(event.job);
  if (job == nullptr || !job->in<Held>() || !job->run_state->is_unclaimed) {
    return requests_.refuse(*request, NoSuchJob{event.job});
  }
  claim(*request, {.client = job->run_state->client}, *job);
  if (job->owner == request) core_.to_request(request->id, Leased{job->id()});
}

void Admission::offer_detached(Request& request, Offer& offer) {
  if (const JobId* id = id_in_history(offer)) return accept(request, {*id});
  if (const JobId* id = find_in(uncommitted_tokens_, offer.token)) return accept(request, {*id});
  if (Job* twin = core_.jobs.find_by_key(offer.record.user, offer.record.links->key))
    return answer_with_twin(request, *twin);

  Prerequisites after = find_prerequisites(core_.jobs, offer);
  if (after.unknown) return requests_.refuse(request, NoSuchJob{*after.unknown});
  Job* job = admit(request, offer, std::move(after.unfinished));
  if (job == nullptr) return;
  const Uncommitted& entry = uncommitted_[job->id()] = {offer.token, {{request.id, {job->id()}}}};
  if (!entry.token.empty()) uncommitted_tokens_.emplace(entry.token, job->id());
  core_.to_store(Insert{pending_form(*job, core_.boot), offer.token, std::move(offer.launch), std::move(after.unmet)});
  if (after.skip) core_.scheduler.cancel(*job, *after.skip, core_.now.instant);
}

void Admission::answer_with_twin(Request& request, Job& twin) {
  if (!twin.is_unwanted) return accept(request, {twin.id(), std::make_shared<const JobRecord>(twin.record)});
  // It has been cancelled and will not do the work. The new job must not run beside it, so it waits for the key.
  const auto refusal = core_.scheduler.waits().watch(request, std::array<policy::Job*, 1>{&twin});
  request.refusal = refusal ? widen(*refusal) : OfferAgain();
  requests_.seal(request);
}

void Admission::accept(Request& request, Accepted answer) {
  if (const auto entry = uncommitted_.find(answer.job); entry != uncommitted_.end()) {
    return entry->second.askers.push_back({request.id, std::move(answer)});
  }
  core_.to_request(request.id, std::move(answer));
  requests_.seal(request);
}

void Admission::on(const Inserted& event) {
  auto entry = uncommitted_.extract(event.job);
  if (!entry) return;
  uncommitted_tokens_.erase(entry.mapped().token);
  for (Asker& asker : entry.mapped().askers) {
    Request* request = requests_.find_unsealed(asker.request);
    if (request != nullptr && event.error) requests_.refuse(*request, NotStored{*event.error});
    if (request != nullptr && !event.error) accept(*request, std::move(asker.answer));
  }
  if (!event.error) return;
  Job& job = *core_.jobs.find(event.job);
  job.run_state.edit().is_disowned = true;
  core_.scheduler.cancel(job, Ending::cancelled("it could not be stored"), core_.now.instant);
}

}  // namespace bulkhead::lifecycle
