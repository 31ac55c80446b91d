#include "cluster/bridge/host.hpp"

#include "common/systemd/log.hpp"

namespace bulkhead::bridge {
namespace {

std::optional<std::string> why_held(const api::Status::Out& status, const api::Pool& pool) {
  if (status.store_error) return status.store_error;
  if (status.keeper_is_silent) return "the keeper does not answer";
  if (pool.state != PoolState::active) return text("the pool is {}", name_of(pool.state));
  return pool.held;
}

}  // namespace

void report_trouble(const Error& error) {
  static constexpr Duration kQuietTime = 1min;
  static std::mutex mutex;
  static std::map<std::string, Instant> recent;
  const std::lock_guard lock(mutex);
  std::erase_if(recent, [](const auto& entry) { return clock_now() - entry.second > kQuietTime; });
  if (recent.emplace(error.message, clock_now()).second) sd::log(sd::Level::warning, error.message);
}

bool Host::holds(const cluster::State& state) const {
  return state.hold && state.hold->host == settings.host && state.hold->daemon == settings.daemon;
}

Host::Count Host::count_in(std::map<std::string, unsigned>& counts, const std::string& pool) {
  const auto release = [this, &counts, pool](void*) {
    const std::lock_guard lock(mutex_);
    if (--counts[pool] == 0) counts.erase(pool);
    ++tally_.changes;
    changed_.notify_all();
  };
  const std::lock_guard lock(mutex_);
  ++counts[pool];
  return {this, release};
}

void Host::note_taken(const std::string& pool, cluster::Sequence place) {
  const std::lock_guard lock(mutex_);
  last_taken_[pool] = std::max(last_taken_[pool], place);
}

Host::Tally Host::tally() {
  const std::lock_guard lock(mutex_);
  return tally_;
}

// While a local job waits for its turn, the slots that look free are being gathered for it.
cluster::HostPool Host::room_in(const std::string& pool, const Result<api::Status::Out>& status, Tally before) {
  const std::lock_guard lock(mutex_);
  cluster::HostPool room{
      .name = pool, .jobs = before.held[pool], .last_taken = last_taken_[pool], .held = "the daemon does not answer"};
  if (!status) return room;
  const auto local = std::ranges::find(status->pools, pool, &api::Pool::name);
  room.held = local == status->pools.end() ? "the daemon has no such pool" : why_held(*status, *local);
  if (local == status->pools.end()) return room;
  room.slots = local->concurrency;

  if (const auto& [until, cause] = held_off_[pool]; clock_now() < until) room.held = cause;
  if (without_queue_.contains(pool)) room.held = without_queue_[pool];
  if (is_stopping_) room.held = "the bridge has stopped";
  const unsigned taken = local->slots_held + before.reserved[pool];
  if (!room.held && local->oldest_wait_seconds == 0s && taken < room.slots) room.free_slots = room.slots - taken;
  return room;
}

void Host::await_change(const Tally& since, Duration patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] { return tally_.changes != since.changes; });
}

void Host::note_queue(const std::string& pool, std::optional<std::string> trouble) {
  if (trouble) report_trouble({text("pool '{}' takes no jobs yet: {}", pool, *trouble)});
  const std::lock_guard lock(mutex_);
  if (trouble) {
    without_queue_[pool] = std::move(*trouble);
  } else {
    without_queue_.erase(pool);
  }
  changed_.notify_all();
}

std::vector<std::string> Host::await_queues(Duration patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] { return without_queue_.empty(); });
  std::vector<std::string> pools = settings.pools;
  std::erase_if(pools, [&](const std::string& pool) { return without_queue_.contains(pool); });
  return pools;
}

void Host::hold_off(const std::string& pool, std::string cause) {
  constexpr Duration kHoldOff = 2s;
  report_trouble({text("pool '{}' hands a job back: {}", pool, cause)});
  const std::lock_guard lock(mutex_);
  held_off_[pool] = {clock_now() + kHoldOff, std::move(cause)};
}

void Host::stop() {
  std::unique_lock lock(mutex_);
  is_stopping_ = true;
  changed_.wait_for(lock, 2s, [&] { return tally_.reserved.empty(); });
}

bool Host::enter(JobId id) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = nudged_.try_emplace(id);
  entry->second = !is_new;
  return is_new;
}

bool Host::take_nudge(JobId id) {
  const std::lock_guard lock(mutex_);
  return std::exchange(nudged_.at(id), false);
}

void Host::leave(JobId id) {
  const std::lock_guard lock(mutex_);
  nudged_.erase(id);
}

}  // namespace bulkhead::bridge
