#include "disk.hpp"

namespace bulkhead::simulation {

void Disk::connect(Tell tell) {
  tell_ = std::move(tell);
  has_reported_failure_ = false;
}

void Disk::disconnect() {
  requests_.drain_some();
  answers_.cut();
  to_retry_.clear();
  tell_ = nullptr;
}

bool Disk::takes(const Write& write) const {
  return health == Health::sound || (health == Health::full && write.is_insistent);
}

void Disk::enqueue(Write write) {
  requests_.send([this, write = std::move(write)] {
    retry();
    const bool succeeds = to_retry_.empty() && takes(write);
    if (succeeds) write.apply();
    if (!succeeds) ++tally_[Feat::failed_commit];
    if (!succeeds && write.is_insistent) to_retry_.push_back(write);
    report_health();
    if (succeeds || !write.is_insistent) answers_.send([done = write.done, succeeds] { done(succeeds); });
  });
}

void Disk::retry() {
  for (; !to_retry_.empty() && takes(to_retry_.front()); to_retry_.pop_front()) {
    to_retry_.front().apply();
    answers_.send([done = to_retry_.front().done] { done(true); });
  }
}

void Disk::report_health() {
  const bool is_failing = health != Health::sound;
  if (is_failing != has_reported_failure_) {
    const auto state = is_failing ? lifecycle::StoreState::failing : lifecycle::StoreState::writable;
    answers_.send([this, state] { tell_(lifecycle::StoreChanged{state}); });
  }
  has_reported_failure_ = is_failing;
  if (!is_failing || will_tend_) return;
  will_tend_ = true;
  time_.after(1s, [this] {
    will_tend_ = false;
    if (tell_) enqueue({[] {}, [](bool) {}});
  });
}

void Disk::write(lifecycle::Insert insert) {
  const JobId id = insert.job.record.id;
  const auto apply = [this, id, insert] {
    pending_[id] = {insert.job, insert.launch, {insert.after.begin(), insert.after.end()}};
    tokens_[insert.token] = id;
  };
  enqueue({apply, [this, id](bool succeeded) {
             tell_(lifecycle::Inserted{id, succeeded ? std::nullopt : std::optional<std::string>("no room")});
           }});
}

void Disk::update(const PendingJob& job) {
  if (pending_.contains(job.record.id)) pending_.at(job.record.id).job = job;
}

void Disk::write(lifecycle::CommitStart commit) {
  const JobId id = commit.job.record.id;
  const auto event = std::make_shared<lifecycle::StartCommitted>(lifecycle::StartCommitted{id});
  const auto apply = [this, id, event, job = std::move(commit.job)] {
    update(job);
    *event = {id, true, pending_.contains(id) ? pending_.at(id).launch : nullptr};
  };
  enqueue({apply, [this, event](bool) { tell_(*event); }});
}

void Disk::write(lifecycle::Save save) {
  const JobId id = save.job.record.id;
  const bool has_stop = save.job.stop.has_value();
  const auto done = [this, id, has_stop](bool) {
    if (has_stop) tell_(lifecycle::StopSaved{id});
  };
  enqueue({[this, job = std::move(save.job)] { update(job); }, done, has_stop});
}

void Disk::write(lifecycle::Record record) {
  const JobId id = record.report->record.id;
  const auto apply = [this, id, record] {
    finished_.try_emplace(id, record.report);
    if (!record.token.empty()) tokens_[record.token] = id;
    pending_.erase(id);
    if (record.report->result.ending.outcome != Outcome::succeeded) return;
    for (auto& [other, row] : pending_) row.after.erase(id);
  };
  enqueue({apply,
           [this, id](bool succeeded) {
             tell_(lifecycle::Recorded{id, succeeded});
           },
           record.urgency == lifecycle::Record::Urgency::insistent});
}

void Disk::read(std::vector<JobId> ids, std::vector<std::string> tokens,
                std::function<void(const lifecycle::History&)> done) {
  requests_.send([this, ids = std::move(ids), tokens = std::move(tokens), done = std::move(done)]() mutable {
    lifecycle::History history;
    for (const std::string& token : tokens) {
      if (tokens_.contains(token)) ids.push_back(history.tokens[token] = tokens_.at(token));
    }
    for (const JobId id : ids) {
      if (find(id)) history.jobs[id] = find(id);
    }
    answers_.send([done, history] { done(history); });
  });
}

}  // namespace bulkhead::simulation
