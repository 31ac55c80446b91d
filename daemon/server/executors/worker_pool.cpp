#include "server/executors/worker_pool.hpp"

#include "base/text.hpp"
#include "base/units.hpp"

namespace bulkhead::server {
namespace {

constexpr Duration kFirstBackoff = 100ms;
constexpr Duration kLongestBackoff = 10s;
constexpr Duration kSlowestStart = 1min;
constexpr Duration kProbation = 5s;  // A worker that lives this long without a call has started well.

}  // namespace

WorkerPool::WorkerPool(const Services& services, const PoolSpec& pool)
    : services_(services),
      pool_(pool),
      spec_(*pool.worker),
      timer_(services.loop, [this] { tend(); }),
      log_throttle_(text("the workers of pool '{}'", pool.name), 100, 10s) {}

void WorkerPool::configure(const policy::Pool* pool) {
  wanted_ = pool != nullptr && pool->spec().worker && !pool->is_retiring;
  if (pool != nullptr) pool_ = pool->spec();
  const WorkerSpec before = std::exchange(spec_, pool_.worker.value_or(spec_));
  if (before.command != spec_.command || before.identity != spec_.identity) {
    ++generation_;
    next_try_ = {};
    backoff_ = {};
  }
  if (!wanted_) note_start_success();
  for (const JobId id : std::exchange(idle_, {})) rest(entries_.at(id));
  tend();
}

unsigned WorkerPool::staying() const {
  return static_cast<unsigned>(std::ranges::count_if(entries_, [this](const auto& each) {
    return !each.second.worker->is_leaving() && each.second.generation == generation_;
  }));
}

void WorkerPool::tend() {
  assign_calls();
  // After a failure one worker is tried even if none is needed, so that the alert clears by itself.
  const auto unproven = [](const auto& each) {
    return !each.second.worker->is_leaving() && each.second.worker->answers() == 0;
  };
  const bool wants_trial = start_failure_ && wanted_ && std::ranges::none_of(entries_, unproven);
  for (unsigned missing = start_failure_ ? (wants_trial ? 1 : 0) : least() - std::min(least(), staying()); missing > 0;
       --missing) {
    if (WorkerEntry* entry = start_worker()) rest(*entry);
  }
}

WorkerPool::WorkerEntry* WorkerPool::start_worker() {
  const policy::Pool* pool = services_.pools.find(pool_.name);
  if (!services_.pools.can_launch() || pool == nullptr || pool->has_lost_cpus) return nullptr;
  if (clock_now() < next_try_) {
    timer_.set_no_later_than(next_try_);
    return nullptr;
  }
  const auto worker = std::make_shared<Worker>(services_, *this);
  if (const auto started = worker->start(pool_, spec_); !started) {
    note_start_failure("the worker did not start: " + started.error().message, "");
    return nullptr;
  }
  ++starts_;
  return &(entries_[worker->id()] = {worker, std::nullopt, generation_, clock_now(), clock_now()});
}

WorkerPool::WorkerEntry* WorkerPool::find_idle() {
  while (!idle_.empty()) {
    // One that has answered is warm for certain. Of the others, the oldest has had most time to start.
    const auto warm =
        std::find_if(idle_.rbegin(), idle_.rend(), [this](JobId id) { return entries_.at(id).worker->answers() > 0; });
    const auto chosen = warm != idle_.rend() ? std::prev(warm.base()) : std::ranges::min_element(idle_);
    WorkerEntry& entry = entries_.at(*chosen);
    idle_.erase(chosen);
    if (entry.worker->is_ready()) return &entry;
  }
  return nullptr;
}

void WorkerPool::take(WorkerCall call) {
  unserved_.push_back(std::move(call));
  assign_calls();
}

void WorkerPool::assign_calls() {
  while (!unserved_.empty()) {
    WorkerEntry* entry = find_idle();
    if (entry == nullptr) {
      entry = start_worker();
      if (entry == nullptr || !entry->worker->is_ready()) break;
    }
    entry->call = std::move(unserved_.front());
    unserved_.pop_front();
    entry->worker->set_alarm(entry->call->deadline);
    entry->worker->ask(entry->call->request);
  }
  if (unserved_.empty()) return;

  // While workers fail to start, a call waits only if one that works will come free.
  const auto works = [](const auto& each) {
    return each.second.worker->answers() > 0 && !each.second.worker->is_leaving();
  };
  const bool hopeless = std::ranges::none_of(entries_, works);
  std::erase_if(unserved_, [&](const WorkerCall& call) {
    if (hopeless && !start_failure_) {
      services_.inbox.tell(lifecycle::NotLaunched{call.job});
    } else if (hopeless || call.deadline <= clock_now()) {
      end(call, hopeless ? start_failure_for(call) : timed_out(call));
    } else {
      timer_.set_no_later_than(call.deadline);
      return false;
    }
    return true;
  });
}

// An idle worker stays for the next call, unless it is outdated, used up or one too many.
void WorkerPool::rest(WorkerEntry& entry) {
  Worker& worker = *entry.worker;
  const policy::Pool* pool = services_.pools.find(pool_.name);
  const unsigned most = pool != nullptr ? pool->concurrency() + pool->waiting() : 0;
  const bool surplus = entries_.size() > most && staying() > most;
  if (!wanted_ || entry.generation != generation_ || surplus ||
      (spec_.max_calls && worker.answers() >= *spec_.max_calls)) {
    worker.retire();
    entry.dismissed = true;
  }
  if (worker.is_leaving()) return worker.set_alarm(kNever);
  idle_.push_back(worker.id());
  const bool on_probation = start_failure_ && worker.answers() == 0;
  worker.set_alarm(on_probation ? entry.started + kProbation : entry.idle_since + spec_.idle_timeout);
}

bool WorkerPool::stop(JobId job, const Ending& ending) {
  std::erase_if(unserved_, [&](const auto& call) { return call.job == job; });
  const auto entry = std::ranges::find_if(
      entries_, [&](const auto& each) { return each.second.call && each.second.call->job == job; });
  if (entry == entries_.end() || spare(entry->second)) return false;
  entry->second.call->is_stopped = true;
  entry->second.worker->kill(ending);
  return true;
}

// A call has ended before its worker had started. The first such worker may be stuck, and is killed like any other. But
// if its successors were too, workers that start more slowly than calls wait would never answer again.
bool WorkerPool::spare(WorkerEntry& entry) {
  if (!entry.worker->retract()) return false;
  const bool is_first = !starts_slowly_;
  starts_slowly_ = true;
  if (is_first) return false;
  if (clock_now() > entry.started + kSlowestStart) {
    note_start_failure("the worker has read no request in " + format_duration(kSlowestStart),
                       entry.worker->stderr_tail());
    return false;
  }
  entry.call.reset();
  rest(entry);
  return true;
}

std::optional<JobId> WorkerPool::job_of(JobId worker) const {
  const auto entry = entries_.find(worker);
  return entry != entries_.end() && entry->second.call ? std::optional(entry->second.call->job) : std::nullopt;
}

Ending WorkerPool::timed_out(const WorkerCall& call) {
  return Ending::decided(Outcome::timed_out, "timed out after " + format_duration(call.deadline - call.began));
}

// The cause quotes the worker's command and its stderr.
Ending WorkerPool::start_failure_for(const WorkerCall& call) const {
  return Ending::decided(Outcome::failed, call.is_privileged
                                              ? *start_failure_
                                              : "the pool's workers cannot start; tell root, who sees why");
}

void WorkerPool::end(const WorkerCall& call, Ending ending, Payload output) {
  services_.inbox.tell(lifecycle::Exited{
      .job = call.job, .ending = std::move(ending), .ran = clock_now() - call.began, .output = {std::move(output)}});
}

void WorkerPool::answered(Worker& worker, protocol::Answer answer) {
  WorkerEntry& entry = entries_.at(worker.id());
  end(*entry.call, Ending::exited(answer.exit_code), Payload(std::move(answer.output)));
  entry.call.reset();
  entry.idle_since = clock_now();
  const bool recovered = start_failure_ && worker.answers() == 1;
  if (recovered) note_start_success();
  rest(entry);
  if (recovered || worker.is_leaving() || !unserved_.empty()) tend();
}

void WorkerPool::alarm_rang(Worker& worker) {
  WorkerEntry& entry = entries_.at(worker.id());
  if (const std::optional<WorkerCall> call = entry.call) {
    Ending ending = timed_out(*call);
    if (!spare(entry)) return worker.kill(ending);
    ending.reason += ", while its worker was still starting";
    return end(*call, ending);
  }
  if (worker.answers() == 0 && clock_now() >= entry.started + kProbation) note_start_success();
  if (const Instant expiry = entry.idle_since + spec_.idle_timeout; clock_now() < expiry) {
    worker.set_alarm(expiry);
  } else if (staying() > least()) {
    std::erase(idle_, worker.id());
    worker.retire();
    entry.dismissed = true;
  }
  tend();
}

void WorkerPool::gone(Worker& worker, const Ending& ending) {
  const WorkerEntry entry = std::move(entries_.extract(worker.id()).mapped());
  std::erase(idle_, worker.id());
  const bool by_its_own_fault = is_failure(ending.outcome) && ending.outcome != Outcome::timed_out && !entry.dismissed;
  const bool never_worked = worker.answers() == 0 && (!worker.has_taken_request() || worker.spoke_out_of_turn());
  const bool failed_to_start = by_its_own_fault && never_worked && wanted_ && entry.generation == generation_;
  if (failed_to_start) {
    note_start_failure(describe(ending), worker.stderr_tail());
  } else if (by_its_own_fault) {
    wrote_to_log(sd::Level::warning, describe(ending));
  }

  if (entry.call && by_its_own_fault && worker.answers() > 0 && !worker.has_taken_request() &&
      !worker.spoke_out_of_turn() && !entry.call->is_stopped) {
    unserved_.push_front(*entry.call);  // It was on its way out already, and never saw this call.
  } else if (entry.call) {
    end(*entry.call, failed_to_start ? start_failure_for(*entry.call) : ending);
  }
  tend();
}

void WorkerPool::note_start_failure(const std::string& why, std::string_view stderr_tail) {
  const std::string_view tail = trim(stderr_tail);
  start_failure_ = tail.empty() ? why : text("{}; its stderr ends: {}", why, printable(tail));
  if (clock_now() >= next_try_) backoff_ = std::clamp(2 * backoff_, kFirstBackoff, kLongestBackoff);
  next_try_ = clock_now() + backoff_;
  wrote_to_log(sd::Level::warning, why);
  timer_.set_no_later_than(next_try_);
  services_.report(pool_.name, Finding{"its workers cannot start: " + *start_failure_,
                                       text("run {} as user {} to see why, then mend it or reload with another command",
                                            shell_words(spec_.command, 200), spec_.user),
                                       "its workers cannot start"});
}

void WorkerPool::note_start_success() {
  if (!start_failure_) return;
  start_failure_.reset();
  backoff_ = {};
  next_try_ = {};
  services_.report(pool_.name, std::nullopt);
}

void WorkerPool::wrote_to_stderr(std::string_view line) { wrote_to_log(sd::Level::info, text("worker: {}", line)); }

void WorkerPool::wrote_to_log(sd::Level level, const std::string& message) {
  if (log_throttle_.admit())
    sd::log(level, text("pool '{}': {}", pool_.name, message), {"BULKHEAD_POOL=" + pool_.name});
}

}  // namespace bulkhead::server
