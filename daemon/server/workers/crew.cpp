#include "server/workers/crew.hpp"

#include "base/text.hpp"
#include "base/units.hpp"

namespace bulkhead::server {
namespace {

constexpr Duration kFirstBackoff = 100ms;
constexpr Duration kLongestBackoff = 10s;
constexpr Duration kSlowestStart = 1min;
constexpr Duration kProbation = 5s;  // A worker that lives this long without a call has started well.

}  // namespace

Crew::Crew(Engine& engine, os::Background& parser, const PoolSpec& pool)
    : engine_(engine),
      parser_(parser),
      pool_(pool),
      spec_(*pool.worker),
      timer_(engine.context().loop, [this] { tend(); }),
      log_throttle_(text("the workers of pool '{}'", pool.name), 100, 10s) {}

void Crew::configure(const core::Pool* pool) {
  wanted_ = pool != nullptr && pool->spec.worker && !pool->retiring;
  if (pool != nullptr) pool_ = pool->spec;
  const WorkerSpec before = std::exchange(spec_, pool_.worker.value_or(spec_));
  if (before.command != spec_.command || before.identity != spec_.identity) {
    ++generation_;
    next_try_ = {};
    backoff_ = {};
  }
  if (!wanted_) note_start_success();
  for (const JobId id : std::exchange(idle_, {})) rest(hands_.at(id));
  tend();
}

unsigned Crew::staying() const {
  return static_cast<unsigned>(std::ranges::count_if(hands_, [this](const auto& entry) {
    return !entry.second.worker->is_leaving() && entry.second.generation == generation_;
  }));
}

void Crew::tend() {
  hand_out();
  // After a failure one worker is tried even if none is needed, so that the alert clears by itself.
  const auto unproven = [](const auto& entry) {
    return !entry.second.worker->is_leaving() && entry.second.worker->answers() == 0;
  };
  const bool wants_trial = start_failure_ && wanted_ && std::ranges::none_of(hands_, unproven);
  for (unsigned missing = start_failure_ ? (wants_trial ? 1 : 0) : least() - std::min(least(), staying()); missing > 0;
       --missing) {
    if (Hand* hand = hire()) rest(*hand);
  }
}

Crew::Hand* Crew::hire() {
  const core::Pool* pool = engine_.policy().find_pool(pool_.name);
  if (!engine_.can_launch() || pool == nullptr || pool->escapes) return nullptr;
  if (clock_now() < next_try_) {
    timer_.set_no_later_than(next_try_);
    return nullptr;
  }
  const auto worker = std::make_shared<Worker>(engine_.context(), parser_, *this);
  if (const auto started = worker->start(pool_, spec_); !started) {
    note_start_failure("the worker did not start: " + started.error().message, "");
    return nullptr;
  }
  ++starts_;
  return &(hands_[worker->id()] = {worker, nullptr, generation_, clock_now(), clock_now()});
}

Crew::Hand* Crew::find_idle() {
  while (!idle_.empty()) {
    // One that has answered is warm for certain. Of the others, the oldest has had most time to start.
    const auto warm =
        std::find_if(idle_.rbegin(), idle_.rend(), [this](JobId id) { return hands_.at(id).worker->answers() > 0; });
    const auto chosen = warm != idle_.rend() ? std::prev(warm.base()) : std::ranges::min_element(idle_);
    Hand& hand = hands_.at(*chosen);
    idle_.erase(chosen);
    if (hand.worker->is_ready()) return &hand;
  }
  return nullptr;
}

void Crew::take(std::shared_ptr<Errand> errand) {
  unserved_.push_back(std::move(errand));
  hand_out();
}

void Crew::hand_out() {
  while (!unserved_.empty()) {
    Hand* hand = find_idle();
    if (hand == nullptr) {
      hand = hire();
      if (hand == nullptr || !hand->worker->is_ready()) break;
    }
    hand->errand = std::move(unserved_.front());
    unserved_.pop_front();
    hand->worker->set_alarm(hand->errand->deadline);
    hand->worker->ask(hand->errand->input);
  }
  if (unserved_.empty()) return;

  // While workers fail to start, a call waits only if one that works will come free.
  const auto works = [](const auto& entry) {
    return entry.second.worker->answers() > 0 && !entry.second.worker->is_leaving();
  };
  const bool hopeless = std::ranges::none_of(hands_, works);
  std::erase_if(unserved_, [&](const std::shared_ptr<Errand>& errand) {
    if (hopeless && !start_failure_) {
      engine_.tell().unstart(errand->record.id, clock_now());
    } else if (hopeless || errand->deadline <= clock_now()) {
      end(*errand, hopeless ? start_failure_for(*errand) : timed_out(*errand));
    } else {
      timer_.set_no_later_than(errand->deadline);
      return false;
    }
    return true;
  });
}

// An idle worker stays for the next call, unless it is outdated, used up or one too many.
void Crew::rest(Hand& hand) {
  Worker& worker = *hand.worker;
  const core::Pool* pool = engine_.policy().find_pool(pool_.name);
  const unsigned most = pool != nullptr ? pool->concurrency() + pool->waiting() : 0;
  const bool surplus = hands_.size() > most && staying() > most;
  if (!wanted_ || hand.generation != generation_ || surplus ||
      (spec_.max_calls && worker.answers() >= *spec_.max_calls)) {
    worker.retire();
    hand.dismissed = true;
  }
  if (worker.is_leaving()) return worker.set_alarm(kNever);
  idle_.push_back(worker.id());
  const bool on_probation = start_failure_ && worker.answers() == 0;
  worker.set_alarm(on_probation ? hand.started + kProbation : hand.idle_since + spec_.idle_timeout);
}

bool Crew::stop(const Job& job, const Ending& ending) {
  std::erase_if(unserved_, [&](const auto& errand) { return errand.get() == &job; });
  const auto hand = std::ranges::find_if(hands_, [&](const auto& entry) { return entry.second.errand.get() == &job; });
  if (hand == hands_.end() || spare(hand->second)) return false;
  hand->second.worker->kill(ending);
  return true;
}

// A call has ended before its worker had started. The first such worker may be stuck, and is killed like any other. But
// if its successors were too, workers that start more slowly than calls wait would never answer again.
bool Crew::spare(Hand& hand) {
  if (!hand.worker->retract() || !std::exchange(starts_slowly_, true)) return false;
  if (clock_now() > hand.started + kSlowestStart) {
    note_start_failure("the worker has read no request in " + format_duration(kSlowestStart),
                       hand.worker->stderr_tail());
    return false;
  }
  hand.errand.reset();
  rest(hand);
  return true;
}

std::optional<JobId> Crew::job_of(JobId worker) const {
  const auto hand = hands_.find(worker);
  return hand != hands_.end() && hand->second.errand ? std::optional(hand->second.errand->record.id) : std::nullopt;
}

Ending Crew::timed_out(const Errand& errand) {
  return Ending::decided(Outcome::timed_out, "timed out after " + format_duration(errand.deadline - errand.began));
}

// The cause quotes the worker's command and its stderr.
Ending Crew::start_failure_for(const Errand& errand) const {
  const bool may_see = errand.call->caller().privileged;
  return Ending::decided(Outcome::failed,
                         may_see ? *start_failure_ : "the pool's workers cannot start; tell root, who sees why");
}

void Crew::end(Errand& errand, const Ending& ending, Instant now) {
  errand.life().ran = now - errand.began;
  engine_.tell().ended(errand.record.id, ending, now);
}

void Crew::answered(Worker& worker, wire::Answer answer) {
  Hand& hand = hands_.at(worker.id());
  const std::shared_ptr<Errand> errand = std::move(hand.errand);
  errand->life().stdout = std::move(answer.output);
  hand.idle_since = clock_now();
  end(*errand, Ending::exited(answer.exit_code), hand.idle_since);
  const bool recovered = start_failure_ && worker.answers() == 1;
  if (recovered) note_start_success();
  rest(hand);
  if (recovered || worker.is_leaving() || !unserved_.empty()) tend();
}

void Crew::alarm_rang(Worker& worker) {
  Hand& hand = hands_.at(worker.id());
  if (const std::shared_ptr<Errand> errand = hand.errand) {
    Ending ending = timed_out(*errand);
    if (!spare(hand)) return worker.kill(ending);
    ending.reason += ", while its worker was still starting";
    return end(*errand, ending);
  }
  if (worker.answers() == 0 && clock_now() >= hand.started + kProbation) note_start_success();
  if (const Instant expiry = hand.idle_since + spec_.idle_timeout; clock_now() < expiry) {
    worker.set_alarm(expiry);
  } else if (staying() > least()) {
    std::erase(idle_, worker.id());
    worker.retire();
    hand.dismissed = true;
  }
  tend();
}

void Crew::gone(Worker& worker, const Ending& ending) {
  const Hand hand = std::move(hands_.extract(worker.id()).mapped());
  std::erase(idle_, worker.id());
  const bool by_its_own_fault = is_failure(ending.outcome) && ending.outcome != Outcome::timed_out && !hand.dismissed;
  const bool never_worked = worker.answers() == 0 && (!worker.has_taken_request() || worker.spoke_out_of_turn());
  const bool failed_to_start = by_its_own_fault && never_worked && wanted_ && hand.generation == generation_;
  if (failed_to_start) {
    note_start_failure(describe(ending), worker.stderr_tail());
  } else if (by_its_own_fault) {
    wrote_to_log(sd::Level::warning, describe(ending));
  }

  if (hand.errand && by_its_own_fault && worker.answers() > 0 && !worker.has_taken_request() &&
      !worker.spoke_out_of_turn() && !hand.errand->life().stop) {
    unserved_.push_front(hand.errand);  // It was on its way out already, and never saw this call.
  } else if (hand.errand) {
    end(*hand.errand, failed_to_start ? start_failure_for(*hand.errand) : ending);
  }
  tend();
}

void Crew::note_start_failure(const std::string& why, std::string_view stderr_tail) {
  const std::string_view tail = trim(stderr_tail);
  start_failure_ = tail.empty() ? why : text("{}; its stderr ends: {}", why, printable(tail));
  if (clock_now() >= next_try_) backoff_ = std::clamp(2 * backoff_, kFirstBackoff, kLongestBackoff);
  next_try_ = clock_now() + backoff_;
  wrote_to_log(sd::Level::warning, why);
  timer_.set_no_later_than(next_try_);
  engine_.tell().report(pool_.name, AlertKind::worker,
                        core::Finding{"its workers cannot start: " + *start_failure_,
                                      text("run {} as user {} to see why, then mend it or reload with another command",
                                           shell_words(spec_.command, 200), spec_.user)});
}

void Crew::note_start_success() {
  if (!std::exchange(start_failure_, std::nullopt)) return;
  backoff_ = {};
  next_try_ = {};
  engine_.tell().report(pool_.name, AlertKind::worker, std::nullopt);
}

void Crew::wrote_to_stderr(std::string_view line) { wrote_to_log(sd::Level::info, text("worker: {}", line)); }

void Crew::wrote_to_log(sd::Level level, const std::string& message) {
  if (log_throttle_.admit())
    sd::log(level, text("pool '{}': {}", pool_.name, message), {"BULKHEAD_POOL=" + pool_.name});
}

}  // namespace bulkhead::server
