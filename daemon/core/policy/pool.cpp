#include "core/policy/pool.hpp"

#include "core/policy/agenda.hpp"

namespace bulkhead::policy {
namespace {

constexpr std::size_t kMostHolders = 1000;

// It must not wait for its turn, since the items before it may be waiting for it, or for the slot of one who is.
bool is_awaited(const Job& item) { return item.relations->need_count > (item.owner->parent != nullptr ? 1U : 0U); }

}  // namespace

void Pool::touch() { agenda_.add(*this); }

void Pool::configure(const PoolSpec& spec) {
  spec_ = spec;
  breaker.configure(spec.breaker);
  for (Wait* wait : batches_ahead) wait->batch->quick_successes = 0;  // Its items have the old limits.
  for (Job* item : later_items_) set_expiry(*item);
  touch();
}

void Pool::enter(Job& job, Phase phase, Instant since) {
  job.phase = phase;
  job.since = since;
  if (!job.is_started()) {
    ++queued_;
    if (job.is_bounded) count_bounded(job.record.user, +1);
  }
  switch (phase) {
    case Phase::ready:
      list_by_age(job);
      ready_.insert(job);
      break;
    case Phase::suspended: set_expiry(job); break;
    case Phase::parked:
      parked_.insert(&job);
      set_expiry(job);
      break;
    case Phase::running:
      running_.insert(&job);
      ++active_;
      leases_ += job.is_lease() ? 1 : 0;
      holdings_.add(job);
      break;
    case Phase::ahead: ++ahead_; break;
    case Phase::fallback: ++fallbacks_; break;
    default: break;
  }
  join_batch(job);
  touch();
}

void Pool::leave(Job& job) {
  leave_batch(job);
  if (!job.is_started()) {
    --queued_;
    if (job.is_bounded) count_bounded(job.record.user, -1);
  }
  switch (job.phase) {
    case Phase::ready:
      ready_.erase(job);
      unlist_by_age(job);
      break;
    case Phase::parked: parked_.take(&job); break;
    case Phase::running:
      running_.take(&job);
      active_ -= job.has_lent ? 0 : 1;
      overdue_leases_ -= job.is_lease() && job.is_overdue ? 1 : 0;
      leases_ -= job.is_lease() ? 1 : 0;
      holdings_.remove(job);
      job.progress.edit().holding = {};
      if (job.claim().jobserver) {
        job.relations.edit().tokens = 0;
        job.relations.edit().token_state = TokenState::recalled;
      }
      if (job.is_probe) breaker.probe_withdrawn();
      job.has_lent = job.keeps_tokens = job.is_probe = false;
      break;
    case Phase::ahead: --ahead_; break;
    case Phase::fallback: --fallbacks_; break;
    default: break;
  }
  set_alarm(job, kNever);
  touch();
}

void Pool::move(Job& job, Phase phase, Instant since) {
  leave(job);
  enter(job, phase, since);
}

void Pool::join_batch(Job& job) {
  Batch* batch = batch_of(job);
  if (batch == nullptr) return;
  if (job.phase == Phase::backlog) {
    batch->backlog.insert(&job);
    if (is_awaited(job)) batch->awaited.insert(&job);
    chores.batches_with_room.insert(job.owner);
    return;
  }
  if (job.phase == Phase::ahead) {
    batch->ahead.insert(&job);
    batches_ahead.insert(job.owner);
    return;
  }
  batch->admitted.insert(&job);
  if (job.phase != Phase::running) return;
  ++batch->running;
  if (!batch->begun) begin(*batch, job.since);
}

void Pool::leave_batch(Job& job) {
  Batch* batch = batch_of(job);
  if (batch == nullptr) return;
  batch->backlog.erase(&job);
  batch->awaited.erase(&job);
  batch->admitted.erase(&job);
  if (job.phase == Phase::running) --batch->running;
  if (batch->ahead.erase(&job) == 0 || !batch->ahead.empty()) return;
  batch->is_recalling = false;
  batches_ahead.erase(job.owner);
  chores.batches_with_room.insert(job.owner);
}

void Pool::open_batch(Wait& wait) {
  batches.insert(&wait);
  if (!wait.batch->place) return;
  ++expected_;
  if (wait.batch->place->is_bounded) count_bounded(wait.batch->terms.user, +1);
}

void Pool::close_batch(Wait& wait) {
  if (!wait.batch->begun) give_up_place(*wait.batch);
  batches.erase(&wait);
  chores.batches_with_room.erase(&wait);
  chores.quick_batches.erase(&wait);
  touch();
}

void Pool::give_up_place(const Batch& batch) {
  if (!batch.place) return;
  --expected_;
  if (batch.place->is_bounded) count_bounded(batch.terms.user, -1);
}

void Pool::count_bounded(Uid user, int change) {
  bounded_ += change;
  const auto entry = bounded_by_user_.try_emplace(user).first;
  entry->second += change;
  if (entry->second == 0) bounded_by_user_.erase(entry);
}

unsigned Pool::bounded_of(Uid user) const {
  const auto entry = bounded_by_user_.find(user);
  return entry == bounded_by_user_.end() ? 0 : entry->second;
}

void Pool::begin(Batch& batch, Instant now) {
  batch.pool->give_up_place(batch);
  batch.begun = now;
  for (Job* item : batch.admitted) {
    if (item->phase != Phase::ready) continue;
    Pool& pool = *item->pool;
    pool.ready_.change(*item, [&] {
      pool.unlist_by_age(*item);
      pool.list_by_age(*item);
    });
  }
}

void Pool::list_by_age(Job& job) {
  const Batch* batch = batch_of(job);
  job.is_later_item = batch != nullptr && batch->begun;
  job.is_continuing = job.is_later_item && job.owner->deadline;
  if (job.is_later_item) {
    job.is_latency_sensitive = job.is_newest_first = false;
    later_items_.insert(&job);
  } else {
    unstarted_.insert(&job);
  }
  if (job.is_latency_sensitive) latency_sensitive_.insert(&job);
  set_expiry(job);
}

void Pool::unlist_by_age(Job& job) {
  if (job.is_latency_sensitive) latency_sensitive_.take(&job);
  if (job.is_later_item) {
    later_items_.take(&job);
  } else {
    unstarted_.take(&job);
  }
  job.is_later_item = false;
}

bool Pool::note_latency_sensitive(bool has_room, Instant now) {
  const Duration oldest = latency_sensitive_.empty() ? 0s : now - latency_sensitive_.front()->since;
  if (has_room) {
    overload.note_arrival(latency_sensitive_.size(), oldest, now);
  } else if (oldest >= Overload::kOld) {
    overload.note_loss(now);
  }
  return overload.is_overloaded(now);
}

// The pool's own limit needs no alarm for jobs that are listed by age, so a reload need not visit them.
void Pool::set_expiry(Job& job, Duration longest_wait) {
  const std::optional<Duration>& asked = job.record.terms->queue_timeout;
  const bool has_a_limit = asked || deadline_of(job) || spec_.queue_timeout || spec_.waits_are_unbounded;
  Duration limit = asked.value_or(Duration::max());
  if (job.is_latency_sensitive && !has_a_limit) limit = job.is_newest_first ? kLongestWaitUnderOverload : longest_wait;
  const bool is_listed_by_age = !job.is_later_item && job.phase != Phase::suspended;
  if (!is_listed_by_age && spec_.queue_timeout) limit = std::min(limit, *spec_.queue_timeout);
  set_alarm(job, std::min(limit == Duration::max() ? kNever : job.since + limit, due_at(job)));
}

bool Pool::extend_wait(Job& job, Instant now) {
  constexpr int kUsualTimesToWait = 10;
  if (job.phase != Phase::ready || !job.is_latency_sensitive || job.alarm > now) return false;
  set_expiry(job, std::max(kLongestWait, kUsualTimesToWait * successes.percentile(50).value_or(0s)));
  return job.alarm > now;
}

std::optional<Duration> Pool::well_past_usual() const {
  constexpr int kUsualTimes = 4;
  constexpr Duration kJitter = 50ms;
  const auto usual = successes.percentile(50);
  return usual ? std::optional(std::max(kUsualTimes * *usual, kJitter)) : std::nullopt;
}

void Pool::set_alarm(Job& job, Instant when) {
  if (job.alarm != kNever) alarms_.take(&job);
  job.alarm = when;
  if (when != kNever) alarms_.insert(&job);
}

Pool::Alarm Pool::next_alarm() const {
  Alarm next;
  if (!alarms_.empty()) next = {alarms_.front()->alarm, alarms_.front()};
  if (!spec_.queue_timeout) return next;
  for (const ByAge* jobs : {&unstarted_, &parked_}) {
    const Instant due = jobs->empty() ? kNever : jobs->front()->since + *spec_.queue_timeout;
    if (due < next.due) next = {due, jobs->front()};
  }
  return next;
}

void Pool::change_need_count(Job& job, int change) {
  const bool was_needed = job.is_needed();
  ready_.change(job, [&] { job.relations.edit().need_count += change; });
  Batch* batch = job.phase == Phase::backlog ? batch_of(job) : nullptr;
  if (batch != nullptr && is_awaited(job)) {
    batch->awaited.insert(&job);
    chores.batches_with_room.insert(job.owner);
    touch();
  }
  if (job.is_needed() == was_needed) return;
  if (!job.relations->after.empty() || !job.relations->waits.empty()) chores.changed_needs.insert(&job);
  touch();
}

void Pool::set_stopped(Job& job, bool is_stopped) {
  job.is_stopped = is_stopped;
  if (Batch* batch = batch_of(job)) batch->quick_successes = 0;
  touch();
  if (!is_stopped && job.phase == Phase::suspended) move(job, Phase::ready, job.since);
}

void Pool::set_priority(Job& job, int priority) {
  ready_.change(job, [&] { job.record.terms.edit().priority = priority; });
  touch();
}

void Pool::set_arrival(Job& job, Instant arrived) {
  ready_.change(job, [&] { job.arrived = arrived; });
  touch();
}

void Pool::mark_overdue(Job& job) {
  job.is_overdue = true;
  overdue_leases_ += job.is_lease() ? 1 : 0;
}

void Pool::lend(Job& job, bool keeps_tokens) {
  set_lent(job, true, keeps_tokens && (!job.has_lent || job.keeps_tokens));
  touch();
}

void Pool::set_lent(Job& job, bool has_lent, bool keeps_tokens) {
  if (has_lent != job.has_lent) active_ += has_lent ? -1 : +1;
  holdings_.remove(job);
  job.has_lent = has_lent;
  job.keeps_tokens = keeps_tokens;
  holdings_.add(job);
}

void Pool::set_tokens(Job& job, unsigned tokens) {
  holdings_.remove(job);
  job.relations.edit().tokens = tokens;
  holdings_.add(job);
  touch();
}

void Pool::share_parents_items(Job& job) {
  holdings_.remove(job);
  job.progress.edit().holding.inherited = items_to_inherit(job);
  holdings_.add(job);
}

bool Pool::can_resume_next() const {
  const Job& job = *resuming_.front();
  return slots_held() - job.slots_in_use() + std::min(job.slots_held(), concurrency()) <= concurrency();
}

unsigned Pool::most_at_once(const JobClaim& claim) const {
  std::uint64_t most = concurrency() / slots_for(claim);
  if (claim.memory > 0) most = std::min(most, spec_.claimable_memory() / claim.memory);
  for (const JobClaim::Use& use : claim.uses) {
    const ResourceSpec* resource = spec_.find_resource(use.resource);
    if (resource != nullptr) most = std::min<std::uint64_t>(most, resource->items.size() / use.count);
  }
  return std::max(static_cast<unsigned>(most), 1U);
}

void Pool::queue_to_resume(Job& job) {
  resuming_.push_back(&job);
  touch();
}

Job& Pool::resume_next() {
  Job& job = *resuming_.front();
  resuming_.pop_front();
  set_lent(job, false, false);
  return job;
}

Duration Pool::oldest_wait(Instant now) const {
  return std::max(unstarted_.empty() ? 0s : now - unstarted_.front()->since,
                  later_items_.empty() ? 0s : now - later_items_.front()->since);
}

Activity Pool::activity_of(const Job& job, Instant now) const {
  if (job.is_stopped) return Activity::stopped;
  if (job.has_lent) return Activity::lending;
  const Rates* rates = gauge.rates(now);
  if (rates == nullptr || !rates->activities.contains(job.id())) return Activity::unknown;
  return rates->activities.at(job.id());
}

std::vector<const Job*> Pool::holders(const Wait* except) const {
  std::vector<const Job*> holders;
  for (const Job* job : running_) {
    if (holders.size() == kMostHolders) break;
    const bool is_in_the_way = !job->has_lent || has_free_slot();  // Then it is the bound on roots, or a claim.
    if (is_in_the_way && (except == nullptr || job->owner != except)) holders.push_back(job);
  }
  return holders;
}

}  // namespace bulkhead::policy
