#include "bulkheadd/workers/worker_succession.hpp"

namespace bulkhead::server {
namespace {

constexpr unsigned kAnyRoom = std::numeric_limits<unsigned>::max();

bool is_old_and_serving(const WorkerRoster::Entry& entry) { return entry.is_outdated && entry.is_serving(); }

}  // namespace

void WorkerSuccession::begin_deploy() {
  for (auto& [id, entry] : roster_.entries()) {
    if (entry.is_starting()) roster_.dismiss(entry);
    entry.is_outdated = true;
    entry.predecessor = entry.successor = 0;
    entry.goes_first = entry.makes_room();
  }
  roster_.starts().forget_backoff();
  began_ = clock_now();
  is_deploying_ = true;
  is_proven_ = is_cramped_ = has_failed_ = false;
  outcome_.reset();
  roster_.log().write(sd::Level::info, "replacing its " + count_of(roster_.count(is_old_and_serving), "worker"));
}

void WorkerSuccession::await_deploy(Instant since, Done done) {
  if (began_ < since) return done({});
  if (outcome_) return done(*outcome_);
  waiters_.push_back(std::move(done));
}

void WorkerSuccession::conclude(Result<> outcome) {
  if (outcome_) return;
  outcome_ = outcome;
  for (const Done& done : std::exchange(waiters_, {})) done(outcome);
}

void WorkerSuccession::advance() {
  const std::string& pool = roster_.pool().name;
  if (!roster_.is_wanted()) {
    owed_ = 0;
    is_deploying_ = false;
    return conclude(fail("pool '{}' has lost its `worker:` in a reload", pool));
  }
  if (!roster_.can_launch()) {
    return conclude(fail("no worker of pool '{}' can start now; `bulkhead status` says why", pool));
  }
  if (is_deploying_) check_progress();
  if (!find_due().empty()) return roster_.pool().limits.memory ? measure_room() : replace_due(kAnyRoom);

  // One worker is tried even if none is needed, so that a deploy has an answer and the alert clears by itself.
  const bool wants_trial = !is_proven_ || roster_.starts().failure();
  if (wants_trial && roster_.coming() == 0) owed_ = std::max(owed_, 1U);
}

void WorkerSuccession::check_progress() {
  const auto is_left = [](const Entry& entry) { return entry.is_outdated && (entry.is_serving() || entry.goes_first); };
  if (!is_proven_ || owed_ > 0 || roster_.count(is_left) > 0) return;
  is_deploying_ = false;
  roster_.log().write(sd::Level::info, "its new workers have taken over");
  conclude({});
}

// The workers that may get a successor now.
std::vector<WorkerSuccession::Entry*> WorkerSuccession::find_due() {
  const unsigned under_way = owed_ + roster_.count([this](const Entry& entry) {
    return entry.is_outdated && (entry.goes_first || (entry.is_serving() && roster_.is_staying(entry.successor)));
  });
  const unsigned at_a_time = is_proven_ ? (roster_.count(&Entry::is_serving) + 3) / 4 : 1;
  unsigned outdated = at_a_time - std::min(at_a_time, under_way);

  std::vector<Entry*> due;
  for (auto& [id, entry] : roster_.entries()) {
    if (!entry.is_serving() || entry.goes_first || roster_.is_staying(entry.successor)) continue;
    if (entry.is_worn || (entry.is_outdated && outdated > 0)) due.push_back(&entry);
    if (entry.is_outdated && outdated > 0) --outdated;
  }
  if (roster_.starts().failure()) due.resize(std::min<std::size_t>(due.size(), roster_.coming() == 0 ? 1 : 0));
  return due;
}

void WorkerSuccession::measure_room() {
  if (is_measuring_) return;
  is_measuring_ = true;
  keeper_.measure(false, lifetime_.guard([this](const keeper::Measured& measured) {
    is_measuring_ = false;
    const auto sample = std::ranges::find(measured.samples, cgroup_of_pool(roster_.pool().name), &Sample::cgroup);
    if (roster_.is_wanted()) replace_due(sample != measured.samples.end() ? room_in(*sample) : kAnyRoom);
  }));
}

// For how many more workers. Each is taken to need a quarter more than its share of all that the pool holds.
unsigned WorkerSuccession::room_in(const Sample& sample) const {
  const Limits& limits = roster_.pool().limits;
  if (!limits.memory || !sample.memory) return kAnyRoom;
  if (is_cramped_) return 0;
  const std::uint64_t held = *sample.memory - std::min(*sample.memory, sample.reclaimable_memory.value_or(0));
  const unsigned grown = roster_.count([](const Entry& entry) { return entry.worker->was_ever_ready(); });
  const std::uint64_t share = held / std::max(grown, 1U);
  const std::uint64_t need = std::min(share + share / 4 + 1, limits.job_memory.value_or(UINT64_MAX));
  const std::uint64_t unused = *limits.memory - std::min(*limits.memory, held);
  const auto room = static_cast<unsigned>(std::min<std::uint64_t>(unused / need, kAnyRoom));
  return room - std::min(room, roster_.count(&Entry::is_starting));
}

void WorkerSuccession::replace_due(unsigned room) {
  for (Entry* entry : find_due()) {
    if (room > 0) {
      Entry* successor = roster_.start();
      if (successor == nullptr) return;
      successor->predecessor = entry->worker->id();
      successor->is_awaited = entry->is_outdated;
      entry->successor = successor->worker->id();
      --room;
      continue;
    }
    // A worker that comes or goes changes the room. And none is given up for code that has failed to start.
    const bool is_settled = owed_ == 0 && roster_.count(&Entry::is_serving) == roster_.entries().size();
    if (!is_settled || has_failed_) return;
    entry->goes_first = true;
    if (!entry->is_outdated) continue;
    roster_.log().write(sd::Level::info, "an old worker stops first, since the pool's memory cannot hold one more");
    roster_.dismiss(*entry);
  }
}

// A successor is started when the calls that are left would last for twice its start. A burst may come at any time, so
// it is at the latest started for the last twentieth of them.
bool WorkerSuccession::note_call(Entry& entry) {
  const std::optional<std::uint64_t>& most = roster_.spec().max_calls;
  if (!most || entry.is_worn) return false;
  const Instant now = clock_now();
  const std::uint64_t calls = entry.worker->calls_served() + 1;
  if (entry.last_call != Instant()) {
    const Duration gap = now - entry.last_call;
    entry.pace = entry.pace ? (3 * *entry.pace + gap) / 4 : gap;
  }
  entry.last_call = now;
  const std::uint64_t left = *most - std::min(*most, calls);
  const auto calls_in_two_starts = entry.pace ? 2 * roster_.starts().usual() / std::max(*entry.pace, 1us) : 0;
  entry.is_worn = left <= std::max<std::uint64_t>({1, *most / 20, static_cast<std::uint64_t>(calls_in_two_starts)});
  return entry.is_worn;
}

void WorkerSuccession::note_ready(const Entry& entry) {
  is_proven_ = true;
  has_failed_ = false;
  if (entry.predecessor == 0 && owed_ > 0) --owed_;
  const auto old = roster_.entries().find(entry.predecessor);
  if (old != roster_.entries().end() && old->second.is_outdated) roster_.dismiss(old->second);
}

void WorkerSuccession::note_gone(const Entry& entry) {
  if (entry.makes_room()) ++owed_;
}

bool WorkerSuccession::excuses(const Entry& entry, const Ending& ending, const Usage& usage) {
  const Limits& limits = roster_.pool().limits;
  const bool hit_its_own_limit = limits.job_memory && usage.peak_memory >= *limits.job_memory / 100 * 95;
  if (ending.outcome != Outcome::out_of_memory || !limits.memory || hit_its_own_limit) return false;
  if (is_cramped_ || !roster_.entries().contains(entry.predecessor)) return false;
  is_cramped_ = true;
  return true;
}

void WorkerSuccession::note_failed_start() {
  has_failed_ = true;
  const unsigned old = roster_.count(is_old_and_serving);
  conclude(fail("the new workers of pool '{}' cannot start{}: {}", roster_.pool().name,
                old > 0 ? text(", so it keeps {}", count_of(old, "old worker")) : "", *roster_.starts().failure()));
}

}  // namespace bulkhead::server
