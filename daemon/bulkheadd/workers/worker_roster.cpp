#include "bulkheadd/workers/worker_roster.hpp"

namespace bulkhead::server {

WorkerRoster::WorkerRoster(const Services& services, const PoolSpec& pool, Worker::Observer& observer, os::Task tend)
    : services_(services),
      observer_(observer),
      pool_(pool),
      spec_(*pool.worker),
      log_(pool.name),
      starts_(pool.name, services.report, log_),
      timer_(services.loop, std::move(tend)) {}

bool WorkerRoster::configure(const policy::Pool* pool) {
  is_wanted_ = pool != nullptr && pool->spec().worker && !pool->is_retiring;
  if (pool != nullptr) pool_ = pool->spec();
  const WorkerSpec before = std::exchange(spec_, pool_.worker.value_or(spec_));
  if (!is_wanted_) starts_.clear_failure();
  for (auto& [id, entry] : entries_) {
    const std::uint64_t calls = entry.worker->calls_served();
    if (spec_.max_calls && calls >= *spec_.max_calls) dismiss(entry);
    if (spec_.max_calls != before.max_calls) entry.is_worn = false;
  }
  return before.command != spec_.command || before.identity != spec_.identity;
}

bool WorkerRoster::can_launch() const {
  const policy::Pool* pool = services_.pools.find(pool_.name);
  return services_.pools.can_launch() && pool != nullptr && !pool->has_lost_cpus;
}

bool WorkerRoster::is_staying(JobId worker) const {
  const auto entry = entries_.find(worker);
  return entry != entries_.end() && entry->second.is_staying();
}

// A worker and its successor count as one.
unsigned WorkerRoster::strength() const {
  return count([this](const Entry& entry) {
    return entry.makes_room() || (entry.is_staying() && !is_staying(entry.successor));
  });
}

WorkerRoster::Entry* WorkerRoster::start() {
  if (!can_launch()) return nullptr;
  if (clock_now() >= starts_.next_try()) {
    const auto worker = std::make_shared<Worker>(services_, pool_.name, log_, observer_);
    const Result<> started = worker->start(pool_, spec_);
    if (started) {
      starts_.note_attempt();
      tend_at(worker->started() + starts_.patience());
      return &(entries_[worker->id()] = {worker});
    }
    starts_.note_failure(spec_, "the worker did not start: " + started.error().message, "");
  }
  tend_at(starts_.next_try());
  return nullptr;
}

void WorkerRoster::fill(unsigned needed) {
  unsigned missing = std::max(least() - std::min(least(), strength()), needed - std::min(needed, coming()));
  if (starts_.failure()) missing = std::min(missing, coming() == 0 ? 1U : 0U);
  while (missing > 0 && start() != nullptr) --missing;
}

void WorkerRoster::rest(Entry& entry) {
  Worker& worker = *entry.worker;
  if (spec_.max_calls && worker.calls_served() >= *spec_.max_calls) {
    entry.is_dismissed = true;
    entry.goes_first = is_wanted_ && !is_staying(entry.successor);
  }
  if (!entry.is_staying()) return worker.retire();
  entry.idle_since = clock_now();
  tend_at(entry.idle_since + spec_.idle_timeout);
  // One that has served is warmer than a new one, and a worn one is used up before its successor.
  const bool stands_back = worker.calls_served() == 0 || is_staying(entry.predecessor);
  idle_.insert(stands_back ? idle_.begin() : idle_.end(), worker.id());
}

WorkerRoster::Entry* WorkerRoster::take_idle() {
  while (!idle_.empty()) {
    Entry& entry = entries_.at(idle_.back());
    idle_.pop_back();
    if (entry.worker->check_fitness()) return &entry;
  }
  return nullptr;
}

void WorkerRoster::dismiss(Entry& entry) {
  entry.is_dismissed = true;
  std::erase(idle_, entry.worker->id());
  if (!entry.worker->call()) entry.worker->retire();
}

WorkerRoster::Entry WorkerRoster::remove(JobId worker) {
  std::erase(idle_, worker);
  return std::move(entries_.extract(worker).mapped());
}

void WorkerRoster::retire_surplus() {
  const policy::Pool* pool = is_wanted_ ? services_.pools.find(pool_.name) : nullptr;
  const unsigned most = pool != nullptr ? pool->concurrency() + pool->waiting() : 0;
  while (!idle_.empty() && entries_.size() > most && strength() > most) {
    const auto outdated = std::ranges::find_if(idle_, [this](JobId id) { return entries_.at(id).is_outdated; });
    dismiss(entries_.at(outdated != idle_.end() ? *outdated : idle_.front()));
  }
}

void WorkerRoster::retire_unused() {
  if (starts_.failure()) return;  // They could not be replaced.
  unsigned spare = strength() - std::min(least(), strength());
  const auto expiry_of = [this](const Entry& entry) {
    return entry.worker->call() ? kNever : entry.idle_since + spec_.idle_timeout;
  };
  const Instant now = clock_now();
  for (const JobId id : std::vector(idle_)) {
    Entry& entry = entries_.at(id);
    if (now < expiry_of(entry)) {
      tend_at(expiry_of(entry));
    } else if (is_staying(entry.successor)) {
      if (entries_.at(entry.successor).is_serving()) dismiss(entry);
    } else if (is_staying(entry.predecessor)) {
      Entry& worn = entries_.at(entry.predecessor);
      if (now >= expiry_of(worn)) continue;  // That one goes.
      worn.is_worn = false;                  // Its calls have slowed down, and its successor came too early.
      dismiss(entry);
    } else if (spare > 0) {
      --spare;
      dismiss(entry);
    }
  }
}

void WorkerRoster::await_starts() {
  for (auto& [id, entry] : entries_) entry.is_awaited = true;
}

void WorkerRoster::give_up_slow_starts() {
  const Duration patience = starts_.patience();
  for (auto& [id, entry] : entries_) {
    if (!entry.is_starting() || !entry.is_awaited) continue;
    const Instant limit = entry.worker->started() + patience;
    if (clock_now() < limit) {
      tend_at(limit);
      continue;
    }
    starts_.note_duration(patience);
    entry.worker->kill(
        Ending::decided(Outcome::failed, "the worker has not read its stdin in " + format_duration(patience)));
  }
}

}  // namespace bulkhead::server
