#include "world.hpp"

#include <algorithm>

namespace bulkhead::simulation {
namespace {

constexpr std::array kPools{"a", "b", "c"};
constexpr unsigned kDeepest = 3;

Ending cancelled() { return Ending::decided(Outcome::cancelled, "cancelled"); }

}  // namespace

World::World(std::uint64_t seed, Tally& tally) : random_(seed), tally_(tally), scheduler_(std::in_place, seed) {
  reload();
}

void World::run(unsigned steps) {
  for (; steps > 0; --steps) {
    if (one_in(2) || !advance()) disturb();
    settle();
  }
  calm_ = true;
  for (const auto& [name, pool] : scheduler_->pools()) scheduler_->control(name, controls_[name] = {});
  for (settle(); !unfinished_.empty() || !callers_.empty(); settle()) {
    expect(advance(), "6: every job finishes", unfinished_.empty() ? 0 : *unfinished_.begin());
  }
}

std::string World::any_pool() {
  return std::next(scheduler_->pools().begin(), below(static_cast<unsigned>(scheduler_->pools().size())))->first;
}

std::optional<JobId> World::any_job(bool detached_only) {
  if (unfinished_.empty()) return std::nullopt;
  const JobId id = *std::next(unfinished_.begin(), below(static_cast<unsigned>(unfinished_.size())));
  const bool fits = !detached_only || jobs_.at(id).record.kind == JobKind::submit;
  return fits && scheduler_->find_job(id) != nullptr ? std::optional(id) : std::nullopt;
}

PoolSpec World::make_pool(const std::string& name) {
  PoolSpec spec{.name = name, .concurrency = 1 + below(3), .queue = below(12), .alert_after = 2s};
  spec.tier = kValues<Tier>.at(below(3));
  if (one_in(4)) spec.timeout = 1s + 3 * a_while();
  if (one_in(4)) spec.queue_timeout = 1s + a_while();
  if (one_in(3))
    spec.breaker = BreakerSpec{.min_jobs = 1 + below(5), .open_for = 1s + a_while(), .probes = 1 + below(3)};
  if (one_in(3)) spec.fallback = FallbackSpec{.concurrency = 1 + below(2)};
  if (spec.fallback && one_in(2)) spec.fallback->when.push_back(Outcome::failed);
  return spec;
}

void World::reload() {
  configured_.clear();
  for (const char* name : kPools) {
    if (configured_.empty() || !one_in(3)) configured_.push_back(known_[name] = make_pool(name));
  }
  scheduler_->configure(configured_);
  for (const auto& [name, pool] : scheduler_->pools()) controls_[name] = pool.control;
}

void World::control() {
  const PoolSpec& spec = configured_.at(below(static_cast<unsigned>(configured_.size())));
  PoolControl control;
  if (one_in(2)) control.state = kValues<PoolState>.at(below(spec.fallback ? 4 : 3));
  if (one_in(2)) control.concurrency = 1 + below(3);
  scheduler_->control(spec.name, controls_[spec.name] = control);
}

void World::stall() {
  const std::string compartment = pool_compartment(any_pool());
  for (Duration ago = 3s; ago >= 0s; ago -= 1s, stalled_ += 1s) {
    scheduler_->observe({{.compartment = compartment, .cpu_stall = Stall{stalled_, stalled_}}}, now_ - ago);
  }
}

void World::disturb() {
  const unsigned choice = below(40);
  const auto job = any_job(choice >= 30);
  if (choice < 12) submit(JobKind::submit, any_pool(), nullptr);
  if (choice >= 12 && choice < 18) run_one(std::nullopt);
  if (choice >= 18 && choice < 21) run_batch(std::nullopt);
  if (choice >= 21 && choice < 24 && job) scheduler_->cancel(*job, cancelled(), now_);
  if (choice == 24) reload();
  if (choice == 25 || choice == 26) control();
  if (choice == 27) stall();
  if (choice == 28 && !callers_.empty()) {  // A client is killed.
    Caller& caller = *std::next(callers_.begin(), below(static_cast<unsigned>(callers_.size())));
    scheduler_->abandon(caller.join, cancelled(), now_);
  }
  if (choice == 30 && job) wait_for(std::nullopt, *job);
}

std::optional<JobId> World::submit(JobKind kind, const std::string& pool, const Caller* caller) {
  JobRecord record{.id = jobs_.size() + 1, .kind = kind, .user = below(3), .pool = pool};
  record.terms.priority = static_cast<int>(below(3));
  record.terms.retries = one_in(4) ? below(3) : 0;
  if (one_in(6)) record.terms.timeout = 1s + a_while();
  if (const auto earlier = kind == JobKind::submit && one_in(3) ? any_job(true) : std::nullopt) {
    record.terms.after = {*earlier};
  }
  const policy::Pool& home = *scheduler_->find_pool(pool);
  const unsigned queued = home.bounded;
  const auto owner = caller != nullptr ? std::optional(caller->join) : std::nullopt;
  if (scheduler_->submit({record, now_, owner, record.terms.after}, now_)) return std::nullopt;
  const bool has_a_slot = home.active < home.concurrency();
  expect(home.bounded == queued || home.bounded <= home.queue() || has_a_slot, "3: the queue is bounded", record.id);

  const unsigned depth = caller != nullptr && caller->parent ? jobs_.at(*caller->parent).depth + 1 : below(3);
  jobs_[record.id] = {record, now_, depth};
  unfinished_.insert(record.id);
  return record.id;
}

World::Caller& World::connect(std::optional<JobId> parent) {
  return callers_.emplace_back(Caller{.parent = parent, .pool = any_pool(), .join = scheduler_->open_join(parent)});
}

void World::finish_asking(const Caller& caller) {
  caller.waits ? scheduler_->seal(caller.join) : scheduler_->abandon(caller.join, cancelled(), now_);
}

void World::run_one(std::optional<JobId> parent) {
  Caller& caller = connect(parent);
  if (const auto id = submit(JobKind::run, caller.pool, &caller)) caller.jobs.push_back(*id);
  caller.waits = !caller.jobs.empty();
  finish_asking(caller);
}

void World::run_batch(std::optional<JobId> parent) {
  Caller& caller = connect(parent);
  caller.batch = {.share = one_in(2) ? std::optional(1 + below(3)) : std::nullopt, .fail_fast = one_in(4)};
  caller.waits = !scheduler_->make_batch(caller.join, caller.pool, *caller.batch, false, now_);
  for (unsigned items = caller.waits ? 1 + below(5) : 0; items > 0; --items) {
    caller.jobs.push_back(*submit(JobKind::batch, caller.pool, &caller));
  }
  finish_asking(caller);
}

void World::wait_for(std::optional<JobId> parent, JobId id) {
  Caller& caller = connect(parent);
  caller.owns = false;
  caller.waits = !scheduler_->await(caller.join, id, false);
  if (caller.waits) caller.jobs.push_back(id);
  tally_.cycles += caller.waits ? 0 : 1;
  finish_asking(caller);
}

// A process has computed for a while. Now it waits for other jobs, or exits.
void World::act(Job& job) {
  Process& process = *job.process;
  const JobId id = job.record.id;
  if (process.verdict) return exit(job, *process.verdict);
  if (now_ >= process.deadline) return exit(job, Ending::decided(Outcome::timed_out, "timed out"));
  if (process.moves == 0 || job.depth >= kDeepest) return exit(job, Ending::exited(one_in(5) ? 1 : 0));
  --process.moves;
  process.due = now_ + a_while();
  for (unsigned waits = one_in(5) ? 2 : 1; waits > 0; --waits) {
    const unsigned choice = below(calm_ ? 3 : 4);
    if (choice == 0) run_one(id);
    if (choice == 1) run_batch(id);
    if (choice < 2) continue;
    if (const auto other = choice == 2 ? any_job(true) : submit(JobKind::submit, any_pool(), nullptr))
      wait_for(id, *other);
  }
}

void World::exit(Job& job, const Ending& ending) {
  job.held = ending;
  job.process.reset();
  scheduler_->ended(job.record.id, *job.held, now_);
}

Instant World::next_move(const Job& job) const {
  if (!job.process) return kNever;
  const bool blocked = !job.process->verdict && std::ranges::count(callers_, job.record.id, &Caller::parent) > 0;
  return std::min(job.process->deadline, blocked ? kNever : job.process->due);
}

// Moves the clock to the next thing that happens by itself, if there is one.
bool World::advance() {
  Instant when = scheduler_->deadline();
  Job* mover = nullptr;
  for (const JobId id : unfinished_) {
    if (const Instant due = next_move(jobs_.at(id)); due < when) std::tie(when, mover) = std::pair(due, &jobs_.at(id));
  }
  if (when == kNever) return false;
  now_ = std::max(now_, when);
  if (mover != nullptr) act(*mover);
  return true;
}

}  // namespace bulkhead::simulation
