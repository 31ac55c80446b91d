#include "world.hpp"

#include "core/wording/reasons.hpp"
#include "trace.hpp"

namespace bulkhead::simulation {
namespace {

using Method = Clients::Method;

constexpr std::array kPools{"a", "b", "c"};
constexpr unsigned kDeepest = 3;
constexpr unsigned kDisturbances = 60;
constexpr unsigned kRoomForAll = 1000;
constexpr unsigned kMemory = 4;
constexpr unsigned kGpus = 5;

}  // namespace

World::World(std::uint64_t seed, Tally& tally)
    : tally_(tally),
      time_(seed),
      keeper_(time_, oracle_,
              {[this](JobId job, WorkId work) { return make_nested_requests(job, work); },
               [this](JobId job) {
                 clients_.kill_those_of(job);
                 holders_.kill_those_of(job);
               }}),
      holders_(time_, oracle_, tally,
               [this](WorkId holder) -> std::optional<JobRecord> {
                 const unsigned depth = depths_.at(holder);
                 return depth < kDeepest ? std::optional(want_lease(any_pool(), depth + 1)) : std::nullopt;
               }),
      surroundings_{time_,
                    disk_,
                    keeper_,
                    leases_,
                    *this,
                    tally,
                    is_calm_,
                    [this](const lifecycle::ForRequest& reply) {
                      clients_.on_reply(reply);
                      holders_.on_reply(reply);
                    },
                    [this] {
                      const bool crashes = !is_calm_ && time_.one_in(crash_odds_);
                      if (crashes) crash_daemon();
                      return crashes;
                    }},
      is_stable_(time_.one_in(2)),
      has_claims_(time_.one_in(2)),
      crash_odds_(100U << time_.below(5)) {
  reload();
  start_daemon();
}

void World::run() {
  Instant when = time_.now();
  for (unsigned count = 0; count < kDisturbances; ++count) {
    when += time_.one_in(3) ? time_.latency() : time_.a_while() / 4;
    time_.at(when, [this] { disturb(); });
  }
  try {
    run_until(when);
    come_to_rest();
  } catch (const Broken&) {
    trace_jobs();
    throw;
  }
}

void World::trace_jobs() const {
  if (!daemon_) return;
  const lifecycle::Lifecycle& lifecycle = daemon_->lifecycle();
  for (const auto& job : lifecycle.jobs().all()) {
    trace("job {} of pool '{}' {}", job->id(), job->record.pool,
          wording::explain(lifecycle.pools(), *job, wording::kOperator, time_.now()).text);
  }
}

// It stops early if nothing is left to happen.
void World::run_until(Instant end) {
  do {
    if (const std::shared_ptr<Daemon> daemon = daemon_) daemon->after_callback();
  } while (time_.now() <= end && time_.run_next());
}

void World::come_to_rest() {
  is_calm_ = true;
  disk_.health = Disk::Health::sound;
  for (auto& [name, control] : configuration_.controls) {
    control = {};
    if (daemon_ && daemon_->lifecycle().pools().find(name) != nullptr) daemon_->tell(lifecycle::Control{name, control});
  }
  run_until(time_.now() + 10h);
  expect(clients_.empty() && holders_.empty(), "6: every request is answered");

  clients_.start({.method = Method::wait, .jobs = oracle_.open_jobs()});
  keeper_.disconnect();  // The next welcome makes up for lost acknowledgements.
  daemon_->lose_keeper();
  run_until(time_.now() + 1h);
  expect(clients_.empty() && oracle_.open_jobs().empty(), "5: every accepted job gets an outcome");
  const lifecycle::Lifecycle& lifecycle = daemon_->lifecycle();
  expect(lifecycle.jobs().all().empty() && lifecycle.requests() == 0, "that the daemon forgets what is over");
  expect(keeper_.holds_nothing() && disk_.pending().empty(), "that keeper and store forget what is over");
  expect(leases_.empty(), "that every lease is given back");
}

void World::disturb() {
  if (is_calm_) return;
  const unsigned choice = time_.below(100);
  if (choice < 2) return flood();
  if (choice < 8) return holders_.start({want_lease(any_pool(), time_.below(kDeepest + 1))});
  if (choice == 8) return holders_.kill_one();
  if (choice < 12 && has_claims_) return submit_claims();
  if (choice < 60) return make_request(std::nullopt, time_.below(kDeepest + 1));
  if (choice < 64) return fail_disk();
  if (choice < 68) return fail_keeper();
  if (!daemon_) return;
  if (choice < 76) return cancel_one();
  if (choice < 84) return clients_.disturb_one();
  if (choice < 88) return control();
  if (choice < 91 && !is_stable_) return reload();
  if (choice >= 91 && choice < 93) return stall();
  if (choice >= 93 && choice < 96) return crash_daemon();
  if (choice == 96) return stop_daemon();
  if (choice == 97) return reboot();
  if (choice >= 98) return submit_many();
}

PoolSpec World::make_pool(const std::string& name) {
  PoolSpec spec{.name = name, .concurrency = 1 + time_.below(3), .queue = time_.below(12), .alert_after = 2s};
  if (time_.one_in(3)) spec.queue = kRoomForAll;
  spec.tier = kValues<Tier>.at(time_.below(3));
  if (time_.one_in(4)) spec.timeout = 1s + 3 * time_.a_while();
  if (time_.one_in(4)) spec.queue_timeout = 1s + time_.a_while();
  spec.waits_are_unbounded = !spec.queue_timeout && time_.one_in(3);
  if (time_.one_in(4)) {
    spec.breaker = {.min_jobs = 1 + time_.below(5), .open_for = 1s + time_.a_while(), .probes = 1 + time_.below(3)};
  }
  if (time_.one_in(2)) spec.fallback = {.concurrency = time_.one_in(2) ? kRoomForAll : 1 + time_.below(2)};
  if (spec.fallback && time_.one_in(2)) spec.fallback->when.push_back(Outcome::failed);
  spec.limits.memory = kMemory + time_.below(3);
  oracle_.allow_slots(name, spec.concurrency);
  oracle_.allow_memory(name, *spec.limits.memory);
  return spec;
}

void World::reload() {
  std::vector<PoolSpec>& pools = configuration_.pools;
  pools.clear();
  for (const char* name : kPools) {
    if (pools.empty() || !time_.one_in(3)) pools.push_back(known_[name] = make_pool(name));
  }
  // Items move between pools, also while they are held.
  for (unsigned item = 0; item < kGpus; ++item) {
    PoolSpec& owner = pools.at(time_.below(pools.size()));
    if (owner.resources.empty()) owner.resources.push_back({.name = "gpu"});
    owner.resources.front().items.push_back(std::to_string(item));
    known_[owner.name] = owner;
  }
  if (daemon_) daemon_->tell(lifecycle::Configure{pools});
}

void World::control() {
  const PoolSpec& spec = configuration_.pools.at(time_.below(configuration_.pools.size()));
  PoolControl control;
  if (time_.one_in(2)) control.state = kValues<PoolState>.at(time_.below(spec.fallback ? 4 : 3));
  if (time_.one_in(4)) control.concurrency = 1 + time_.below(3);
  oracle_.allow_slots(spec.name, control.concurrency.value_or(spec.concurrency));
  daemon_->tell(lifecycle::Control{spec.name, configuration_.controls[spec.name] = control});
}

void World::stall() {
  const std::string cgroup = cgroup_of_pool(kPools.at(time_.below(kPools.size())));
  for (Duration ago = 3s; ago >= 0s; ago -= 1s, stalled_ += 1s) {
    daemon_->tell(lifecycle::Sampled{{{.cgroup = cgroup, .cpu_stall = Stall{stalled_, stalled_}}}, time_.now() - ago});
  }
}

// As `list` would show it.
const lifecycle::Job* World::any_job(bool detached_only) {
  if (!daemon_ || daemon_->lifecycle().jobs().all().empty()) return nullptr;
  const lifecycle::JobTable::List& jobs = daemon_->lifecycle().jobs().all();
  auto chosen = jobs.begin();
  for (unsigned skipped = time_.below(jobs.size()); skipped > 0; --skipped) ++chosen;
  const lifecycle::Job& job = **chosen;
  const bool fits = job.is_detached ? disk_.pending().contains(job.id()) : !detached_only && !job.is_lease();
  return fits ? &job : nullptr;
}

JobClaim World::any_claim(const std::string& pool) {
  const PoolSpec& spec = known_.at(pool);
  JobClaim claim;
  if (!has_claims_) return claim;
  if (time_.one_in(3)) claim.slots = 1 + time_.below(spec.concurrency);
  if (time_.one_in(4)) claim.memory = 1 + time_.below(*spec.limits.memory);
  if (time_.one_in(3) && !spec.resources.empty()) {
    claim.uses.push_back({"gpu", 1 + time_.below(spec.resources.front().items.size())});
  }
  return claim;
}

void World::add_work(Clients::Request& request, JobKind kind, const std::string& pool, unsigned depth) {
  JobRecord record{.kind = kind, .user = time_.one_in(2) ? 0 : time_.below(3), .pool = pool};
  record.terms.edit().priority = time_.one_in(2) ? 0 : static_cast<int>(time_.below(3));
  record.terms.edit().retries = kind != JobKind::call && time_.one_in(3) ? time_.below(3) : 0;
  if (time_.one_in(6)) record.terms.edit().timeout = 1s + time_.a_while();
  if (time_.one_in(10)) record.terms.edit().queue_timeout = 1s + time_.a_while();
  record.terms.edit().claim = request.claim;
  Work work{.pool = pool,
            .retries = record.terms->retries,
            .is_detached = kind == JobKind::submit,
            .is_call = kind == JobKind::call,
            .claim = *request.claim,
            .is_quick = request.is_quick};
  if (request.deadline) work.deadline = time_.wall() + request.deadline->length;
  if (work.is_detached && time_.one_in(4))
    work.key = record.links.edit().key = text("{}/{}", record.user, time_.below(2));
  for (const JobId id : request.jobs) {
    record.terms.edit().after.push_back(id);
    work.after.push_back(work_of(daemon_->lifecycle().jobs().find(id)->record));
  }
  if (!work.after.empty() && time_.one_in(2)) {
    work.condition = time_.one_in(2) ? Condition::any : Condition::failure;
    (work.condition == Condition::any ? record.terms.edit().after_any : record.terms.edit().after_failure) = 1;
  }
  const std::optional<FallbackSpec>& fallback = known_.at(pool).fallback;
  work.is_owed_a_fallback =
      is_stable_ && fallback && fallback->concurrency == kRoomForAll && fallback->covers(Outcome::failed);
  const WorkId id = oracle_.wanted(std::move(work));
  if (request.fail_fast) oracle_.may_be_cancelled(id);
  depths_.push_back(depth);
  record.command = std::to_string(id);
  request.work[id] = std::move(record);
}

void World::make_request(std::optional<JobId> parent, unsigned depth) {
  const std::string& pool = any_pool();
  const Duration time_allowed = 100ms + 2 * time_.a_while();
  const auto deadline =
      time_.one_in(3) ? std::optional(Deadline{time_.now() + time_allowed, time_allowed}) : std::nullopt;
  Clients::Request request{.parent = parent, .passes_streams = time_.one_in(3), .deadline = deadline};
  const unsigned choice = time_.below(parent ? 5 : 10);
  JobClaim claim = any_claim(pool);
  if (choice < 2) {
    claim.jobserver = has_claims_ && claim.slots == 1 && request.passes_streams;
    request.claim = SharedClaim(claim);
    add_work(request, JobKind::run, pool, depth);
  } else if (choice == 2) {
    request.method = Method::batch;
    request.fail_fast = time_.one_in(4);
    request.is_call_many = !parent && !request.passes_streams && time_.one_in(3);
    const JobKind kind = request.is_call_many ? JobKind::call : JobKind::batch;
    if (!request.is_call_many) request.claim = SharedClaim(claim);
    if (time_.one_in(2)) request.share = 1 + time_.below(3);
    request.is_quick = !request.is_call_many && !request.passes_streams && time_.one_in(3);
    for (unsigned items = 1 + time_.below(request.is_quick ? 40 : 5); items > 0; --items)
      add_work(request, kind, pool, depth);
  } else if (choice < 5) {
    request = {.method = Method::wait, .parent = parent};
    for (unsigned tries = 0; tries < 3; ++tries) {
      if (const lifecycle::Job* job = any_job(true)) request.jobs.push_back(job->id());
    }
  } else if (choice == 5) {
    request = {.method = Method::call, .deadline = deadline};
    add_work(request, JobKind::call, pool, depth);
  } else {
    request = {.method = Method::submit, .claim = SharedClaim(claim)};
    const lifecycle::Job* earlier = time_.one_in(3) ? any_job(false) : nullptr;
    if (earlier != nullptr) request.jobs.push_back(earlier->id());
    add_work(request, JobKind::submit, pool, depth);
  }
  clients_.start(std::move(request));
}

const std::string& World::any_pool() { return configuration_.pools.at(time_.below(configuration_.pools.size())).name; }

JobRecord World::want_lease(const std::string& pool, unsigned depth) {
  const JobClaim claim{.slots = any_claim(pool).slots};
  const WorkId work = oracle_.wanted({.pool = pool, .claim = claim});
  depths_.push_back(depth);
  return {.kind = JobKind::lease,
          .user = 0,
          .pool = pool,
          .command = std::to_string(work),
          .terms = Terms{.claim = SharedClaim(claim)}};
}

// Enough for a queue to stand.
void World::flood() {
  for (unsigned count = 0; count < 12; ++count) {
    time_.after(100ms * count,
                [this, pool = configuration_.pools.front().name] { holders_.start({want_lease(pool, kDeepest)}); });
  }
}

// More than a pool releases in one round.
void World::submit_many() {
  const lifecycle::Job* earlier = any_job(true);
  for (unsigned count = 0; earlier != nullptr && count < 2 * policy::Agenda::kStepsInARound; ++count) {
    Clients::Request request{.method = Method::submit, .jobs = {earlier->id()}};
    add_work(request, JobKind::submit, configuration_.pools.front().name, kDeepest);
    clients_.start(std::move(request));
  }
}

// Enough for some to pass others.
void World::submit_claims() {
  const std::string& pool = any_pool();
  for (unsigned count = 0; count < 8; ++count) {
    Clients::Request request{.method = Method::submit, .claim = SharedClaim(any_claim(pool))};
    add_work(request, JobKind::submit, pool, kDeepest - 1);
    clients_.start(std::move(request));
  }
}

void World::cancel_one() {
  const lifecycle::Job* job = any_job(false);
  if (job == nullptr) return;
  oracle_.may_be_cancelled(work_of(job->record));
  clients_.start({.method = Method::cancel, .jobs = {job->id()}, .cancels = work_of(job->record)});
}

bool World::make_nested_requests(JobId parent, WorkId work) {
  const unsigned depth = depths_.at(work);
  if (depth >= kDeepest) return false;
  if (time_.one_in(6)) {
    holders_.start({want_lease(any_pool(), depth + 1), parent, std::bind_front(&Keeper::go_on, &keeper_, parent)});
    return true;
  }
  for (unsigned count = time_.one_in(5) ? 2 : 1; count > 0; --count) make_request(parent, depth + 1);
  return true;
}

void World::start_daemon() {
  if (daemon_) return;
  daemon_ = std::make_shared<Daemon>(surroundings_, boot_);
  daemon_->start(configuration_, known_);
  clients_.set_daemon(daemon_.get());
  holders_.set_daemon(daemon_.get());
}

void World::crash_daemon() {
  trace("the daemon dies");
  ++tally_[Feat::daemon_crash];
  daemon_.reset();
  clients_.set_daemon(nullptr);
  holders_.set_daemon(nullptr);
  disk_.disconnect();
  keeper_.disconnect();
  next_id_ += 10;
  time_.after(time_.one_in(4) ? time_.a_while() : time_.latency(), [this] { start_daemon(); });
}

void World::stop_daemon() {
  oracle_.all_may_be_cancelled();
  daemon_->shut_down();
  time_.after(time_.a_while(), [this] {
    if (daemon_) crash_daemon();
    keeper_.stop_in_good_order();
  });
}

void World::reboot() {
  crash_daemon();
  keeper_.crash();
  holders_.kill_all();
  leases_.clear();
  ++boot_;
}

void World::fail_keeper() {
  if (time_.one_in(2)) {
    keeper_.crash();
  } else {
    keeper_.disconnect();
  }
  if (daemon_) daemon_->lose_keeper();
}

void World::fail_disk() {
  disk_.health = time_.one_in(2) ? Disk::Health::full : Disk::Health::broken;
  time_.after(time_.one_in(2) ? time_.latency() : time_.a_while(), [this] { disk_.health = Disk::Health::sound; });
}

}  // namespace bulkhead::simulation
