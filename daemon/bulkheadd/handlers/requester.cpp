#include "bulkheadd/handlers/requester.hpp"

namespace bulkhead::server {

std::optional<Deadline> deadline_in(std::optional<Duration> length, std::optional<WallTime> first_sent) {
  if (!length) return std::nullopt;
  const lifecycle::Now now{clock_now(), wall_now()};
  return Deadline{now.instant_of(first_sent.value_or(now.wall)) + *length, *length};
}

const lifecycle::Job* find_lease(const JobServices& services, const Caller& caller, JobId id) {
  const lifecycle::Job* job = services.jobs.find(id);
  const bool is_held = job != nullptr && job->in<lifecycle::Held>();
  return is_held && job->record.user == caller.identity.uid ? job : nullptr;
}

bool Requester::is_open(const JobServices& services, lifecycle::RequestId id) {
  return services.requesters.find(id) != nullptr;
}

void Requester::fail(const protocol::Fault& fault) {
  call_->fail(fault);
  close();
}

void Requester::nest_in(JobId parent) {
  if (const lifecycle::Job* job = services_.jobs.find(parent)) parents_pool_ = job->record.pool;
  tell(lifecycle::Nest{id_, parent});
}

void Requester::close() { services_.requesters.close(id_); }

void Requester::close_at_hangup() {
  call_->on_hangup([&requesters = services_.requesters, id = id_] { requesters.close(id); });
}

void Requester::find_own(std::vector<JobId> ids, std::vector<std::string> tokens,
                         std::function<void(const lifecycle::History&)> next) {
  if (ids.size() > api::kMostIds) {
    return fail(protocol::fault(protocol::error::kLimitExceeded, "a request may name at most {} jobs", api::kMostIds));
  }
  const auto check = [this, ids, next = std::move(next)](const Result<lifecycle::History>& history) {
    if (!history) return fail(unavailable(history.error()));
    for (const JobId id : ids) {
      const JobRecord* record = services_.finder.record_of(id, *history);
      if (record == nullptr) return fail(no_such_job(id));
      if (!caller().owns(*record))
        return fail(protocol::fault(protocol::error::kNotPermitted, "job {} is another user's", id));
    }
    next(*history);
  };
  services_.finder.find(ids, std::move(tokens), while_open(check));
}

lifecycle::RequestId Requesters::open(std::unique_ptr<Requester> requester) {
  const lifecycle::RequestId id = ++last_id_;
  Requester& opened = *(open_[id] = std::move(requester));
  opened.id_ = id;
  opened.first_caller_ = &opened.caller();
  latest_[opened.first_caller_] = id;
  inbox_.tell(lifecycle::Open{id, opened.deadline_, opened.caller().identity.uid});
  opened.begin();
  return id;
}

void Requesters::close(lifecycle::RequestId id) {
  auto entry = open_.extract(id);
  if (!entry) return;
  const auto latest = latest_.find(entry.mapped()->first_caller_);
  if (latest != latest_.end() && latest->second == id) latest_.erase(latest);
  inbox_.tell(lifecycle::Close{id});
  if (closed_.empty()) loop_.later([this] { closed_.clear(); });
  closed_.push_back(std::move(entry.mapped()));
}

Requester* Requesters::find(lifecycle::RequestId id) const {
  const auto found = open_.find(id);
  return found == open_.end() ? nullptr : found->second.get();
}

lifecycle::RequestId Requesters::latest_of(const Caller& caller) const {
  const auto latest = latest_.find(&caller);
  return latest != latest_.end() && &find(latest->second)->caller() == &caller ? latest->second : 0;
}

void Requesters::carry_out(const lifecycle::ForRequest& effect) const {
  Requester* requester = find(effect.request);
  if (requester != nullptr) std::visit([&](const auto& what) { requester->on(what); }, effect.what);
}

}  // namespace bulkhead::server
