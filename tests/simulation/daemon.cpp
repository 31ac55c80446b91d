// The daemon's part: it carries out effects, may crash between any two, and recovers from what outlived it.
#include <algorithm>

#include "base/format.hpp"
#include "world.hpp"

namespace bulkhead::simulation {

void World::expect(bool condition, std::string_view promise, JobId job) {
  if (!condition) throw Broken(text("promise {} (job {})", promise, job));
}

void World::settle() {
  expect(scheduler_->alerts(now_).size() <= alerts_.size(), "that alerts can be read at any time");
  for (const policy::Effect& effect : scheduler_->settle(now_)) {
    if (!calm_ && one_in(150)) return restart();
    std::visit(
        [this](const auto& one) {
          if constexpr (requires { carry_out(one); }) carry_out(one);
        },
        effect);
  }
  check_pools();
}

bool World::is_waiting(JobId id) const {
  return std::ranges::any_of(callers_, [id](const Caller& caller) { return caller.parent == id && caller.waits; });
}

unsigned World::active_in(const std::string& pool) const {
  return static_cast<unsigned>(std::ranges::count_if(unfinished_, [&](JobId id) {
    const Job& job = jobs_.at(id);
    return job.record.pool == pool && job.process && !job.progress.in_fallback && !is_waiting(id);
  }));
}

void World::carry_out(const policy::Start& start) {
  Job& job = jobs_.at(start.job);
  const policy::Pool& pool = *scheduler_->find_pool(job.record.pool);
  expect(!job.outcome && !job.process, "5: a job runs once at a time, and not after its end", start.job);
  expect(start.progress.launches() == ++job.launches, "5: each attempt starts once", start.job);
  expect(start.progress.attempts <= job.record.terms.retries + 1, "5: retries are bounded", start.job);
  if (!start.progress.in_fallback) {
    expect(active_in(pool.spec.name) < pool.concurrency(), "3: no job starts in a full pool", start.job);
    expect(pool.breaker.circuit() != Circuit::open && pool.state() != PoolState::paused && !scheduler_->is_shed(pool),
           "that a held pool starts nothing", start.job);
    for (const JobId earlier : job.record.terms.after) {
      expect(jobs_.at(earlier).outcome == Outcome::succeeded, "that --after holds", start.job);
    }
  }
  tally_.fallbacks += start.progress.in_fallback ? 1 : 0;
  const auto timeout =
      start.progress.in_fallback ? pool.spec.fallback->timeout : std::max(job.record.terms.timeout, pool.spec.timeout);
  job.progress = start.progress;
  job.held.reset();
  job.process = {
      .started = now_, .due = now_ + a_while(), .deadline = timeout ? now_ + *timeout : kNever, .moves = below(3)};
}

void World::carry_out(const policy::Stop& stop) {
  std::optional<Process>& process = jobs_.at(stop.job).process;
  if (!process || process->verdict) return;
  process->verdict = stop.ending;
  process->due = now_ + a_while();
}

void World::carry_out(const policy::BackOff& back_off) {
  Job& job = jobs_.at(back_off.job);
  job.progress = back_off.progress;
  job.held.reset();
  ++tally_.retries;
}

void World::carry_out(const policy::Finished& finished) {
  Job& job = jobs_.at(finished.job);
  expect(!job.outcome, "5: a job has one outcome", finished.job);
  expect(!job.process, "4: a job ends after its processes", finished.job);
  const Ending& answer = finished.fallback ? *finished.fallback : finished.ending;
  expect(job.held ? answer == *job.held : answer.outcome != Outcome::succeeded, "5: an outcome is true", finished.job);
  job.outcome = finished.ending.outcome;
  unfinished_.erase(finished.job);
  tally_.succeeded += job.outcome == Outcome::succeeded ? 1 : 0;
}

void World::carry_out(const policy::Release& release) {
  const auto found = std::ranges::find(callers_, release.join, &Caller::join);
  expect(found != callers_.end(), "that a wait is answered once");
  const Caller caller = *found;
  const Job* parent = caller.parent ? &jobs_.at(*caller.parent) : nullptr;
  const unsigned others = parent != nullptr ? active_in(parent->record.pool) : 0;
  callers_.erase(found);
  if (parent == nullptr || !caller.waits || !parent->process || parent->progress.in_fallback) return;
  if (is_waiting(*caller.parent)) return;
  expect(others < scheduler_->find_pool(parent->record.pool)->concurrency(), "3: no job resumes in a full pool",
         *caller.parent);
  ++tally_.lent;
}

void World::carry_out(const policy::AlertRaised& raised) {
  expect(alerts_.emplace(raised.alert.pool, raised.alert.kind).second, "that an alert is raised once");
}

void World::carry_out(const policy::AlertCleared& cleared) {
  expect(alerts_.erase({cleared.pool, cleared.kind}) == 1, "that an alert is cleared once");
}

void World::check_pools() const {
  for (const auto& [name, pool] : scheduler_->pools()) {
    expect(pool.active == active_in(name), "4: a slot is taken exactly while its job is active");
    const bool could_start =
        !scheduler_->hold_on(pool, now_) && pool.ready.next(pool.roots < pool.concurrency()) != nullptr;
    expect(pool.active >= pool.concurrency() || (!could_start && pool.resuming.empty()),
           "2: no free slot is left idle");
  }
  for (const JobId id : unfinished_)
    expect(!scheduler_->explain(id, true, now_).text.empty(), "that every wait has a reason", id);
  expect(scheduler_->alerts(now_).size() == alerts_.size(), "that every alert was announced");
}

void World::restart() {
  ++tally_.crashes;
  alerts_.clear();
  scheduler_.emplace(random_());
  scheduler_->configure(configured_);
  for (const auto& [name, spec] : known_) {
    scheduler_->find_pool(name) != nullptr ? scheduler_->control(name, controls_[name]) : scheduler_->retire(spec);
  }
  for (const JobId id : unfinished_) restore(jobs_.at(id));
  for (const JobId id : unfinished_) {
    if (const Job& job = jobs_.at(id); job.held) scheduler_->ended(id, *job.held, now_);
  }
  std::erase_if(callers_, [this](const Caller& caller) {
    return !caller.waits || (caller.parent && !jobs_.at(*caller.parent).process);
  });
  for (Caller& caller : callers_) reconnect(caller);

  // Attached jobs that nobody has claimed.
  for (const JobId id : std::set(unfinished_)) {
    const auto claims = [id](const Caller& caller) { return std::ranges::count(caller.jobs, id) > 0; };
    if (jobs_.at(id).record.kind == JobKind::submit || std::ranges::any_of(callers_, claims)) continue;
    if (scheduler_->find_job(id) != nullptr) {
      scheduler_->cancel(id, Ending::decided(Outcome::cancelled, "unclaimed"), now_);
    } else if (jobs_.at(id).launches == 0) {
      unfinished_.erase(id);
    }
  }
  settle();
}

// The store has the detached jobs, and the keeper those that have started. The others are sent again.
void World::restore(Job& job) {
  if (job.record.kind != JobKind::submit && job.launches == 0) return;
  std::vector<JobId> after;
  std::optional<JobId> failed;
  for (const JobId earlier : job.record.terms.after) {
    const std::optional<Outcome> outcome = jobs_.at(earlier).outcome;
    if (outcome == Outcome::succeeded) continue;
    if (scheduler_->find_job(earlier) == nullptr) failed = earlier;
    if (!failed) after.push_back(earlier);
  }
  const auto since = job.process ? job.process->started : job.held ? std::optional(now_) : std::nullopt;
  scheduler_->restore({job.record, job.arrived, std::nullopt, after}, job.progress, since, now_);
  if (failed) scheduler_->cancel(job.record.id, Ending::skipped(*failed, std::nullopt), now_);
}

void World::reconnect(Caller& caller) {
  caller.join = scheduler_->open_join(caller.parent);
  if (caller.batch)
    expect(!scheduler_->make_batch(caller.join, caller.pool, *caller.batch, true, now_), "that a batch survives");
  bool tied = false;
  for (const JobId id : caller.jobs) {
    const Job& job = jobs_.at(id);
    if (scheduler_->find_job(id) != nullptr) {
      tied = !scheduler_->await(caller.join, id, caller.owns) || tied;
    } else if (caller.owns && unfinished_.contains(id) && job.launches == 0) {
      const bool refused = scheduler_->submit({job.record, job.arrived, caller.join}, now_).has_value();
      if (refused) unfinished_.erase(id);
      tied = tied || !refused;
    }
  }
  scheduler_->seal(caller.join);
  const policy::Job* parent = caller.parent ? scheduler_->find_job(*caller.parent) : nullptr;
  caller.waits = tied || parent == nullptr || parent->lent;
}

}  // namespace bulkhead::simulation
