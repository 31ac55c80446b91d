// Waiting for jobs: batches, and the slot that a job lends while it waits.
#include <algorithm>
#include <unordered_map>

#include "base/invariant.hpp"
#include "base/text.hpp"
#include "policy/scheduler.hpp"

namespace bulkhead::policy {
namespace {

// If `from` cannot finish before `to` has, the chain that shows it: "job 4, which comes after job 3".
std::optional<std::string> chain_of_waits(const Job& from, const Job& to) {
  struct Step {
    const Job* before;
    const char* verb;
  };
  std::unordered_map<const Job*, Step> reached{{&from, {}}};
  std::deque<const Job*> frontier{&from};
  for (; !frontier.empty() && !reached.contains(&to); frontier.pop_front()) {
    const Job* job = frontier.front();
    const auto reach = [&](const Job* next, const char* verb) {
      if (reached.try_emplace(next, Step{job, verb}).second) frontier.push_back(next);
    };
    for (const Job* earlier : job->ties().after) reach(earlier, "comes after");
    for (const Wait* join : job->ties().joins) {
      for (const Job* awaited : join->pending) reach(awaited, "waits for");
    }
  }
  if (!reached.contains(&to)) return std::nullopt;

  std::deque<std::string> links;
  for (const Job* job = &to; job != &from; job = reached.at(job).before) {
    links.push_front(text(", which {} job {}", reached.at(job).verb, job->id));
  }
  return shorten(text("job {}{}", from.id, join(links, "")), 4096);
}

}  // namespace

WaitId Scheduler::open_join(std::optional<JobId> parent) {
  Wait& join = joins_[++last_join_];
  join.id = last_join_;
  if (const auto found = parent ? jobs_.find(*parent) : jobs_.end(); found != jobs_.end() && found->second.started()) {
    join.parent = &found->second;
    join.parent->ties().joins.push_back(&join);
  }
  return join.id;
}

std::optional<Refusal> Scheduler::check_depth(const Wait& join) {
  if (join.parent == nullptr || join.parent->depth + 1 < kDeepestNesting) return std::nullopt;
  return Refusal{Refusal::Kind::too_deep, text("jobs may be nested at most {} deep, and job {} is that deep already",
                                               kDeepestNesting, join.parent->id)};
}

std::optional<Refusal> Scheduler::make_batch(WaitId id, const std::string& pool, const BatchTerms& terms,
                                             bool accepted_before, Instant now) {
  Wait& join = joins_.at(id);
  Pool& home = pools_.at(pool);
  if (auto refusal = check_depth(join)) return refusal;
  const auto rejection = accepted_before ? std::nullopt : judge(home, join.parent, false, false);
  if (rejection && rejection != Rejection::queue_full &&
      (rejection == Rejection::draining || !falls_back(home, *rejection))) {
    return reject(home, *rejection, now);
  }
  join.batch = Batch{.terms = terms, .pool = &home};
  home.batches.emplace(id, &join);
  return std::nullopt;
}

std::optional<Refusal> Scheduler::await(WaitId id, JobId job, bool owned) {
  Wait& join = joins_.at(id);
  Job& awaited = jobs_.at(job);
  if (auto refusal = check_depth(join)) return refusal;
  if (const auto chain = join.parent != nullptr ? chain_of_waits(awaited, *join.parent) : std::nullopt) {
    return Refusal{Refusal::Kind::cycle, text("a cycle of waits: job {} would wait for {}", join.parent->id, *chain)};
  }
  if (join.pending.contains(&awaited)) return std::nullopt;
  tie(join, awaited, owned);
  if (owned && join.batch) {
    join.batch->admitted.insert(&awaited);
    if (awaited.phase == Phase::running) begin(*join.batch, awaited.since);
  }
  return std::nullopt;
}

void Scheduler::tie(Wait& join, Job& job, bool owned) {
  INVARIANT(!join.sealed);
  join.pending.insert(&job);
  if (owned && job.owner != nullptr) job.ties().awaited_by.push_back(job.owner);
  if (owned) {
    job.owner = &join;
  } else {
    job.ties().awaited_by.push_back(&join);
  }
  if (join.parent == nullptr) return;
  job.depth = std::max(job.depth, join.parent->depth + 1);
  change_need(job, +1);
  lend(join);
}

void Scheduler::untie(Wait& join, Job& job) {
  join.pending.erase(&job);
  if (join.parent != nullptr) change_need(job, -1);
  if (job.owner != &join) return static_cast<void>(std::erase(job.ties().awaited_by, &join));
  job.owner = nullptr;
  if (join.batch) join.batch->admitted.erase(&job);
}

void Scheduler::change_need(Job& job, int change) {
  for (std::vector<Job*> affected{&job}; !affected.empty();) {
    Job& next = *affected.back();
    affected.pop_back();
    const bool flips = next.needers == (change > 0 ? 0 : 1);
    const bool queued = flips && next.phase == Phase::ready;
    if (queued) next.pool->ready.erase(next);
    next.needers += change;
    if (queued) next.pool->ready.insert(next);
    if (!flips) continue;
    touch(*next.pool);
    affected.insert(affected.end(), next.ties().after.begin(), next.ties().after.end());
  }
}

// A join lends from its first job on, so that a refusal, or a batch that still reads its input, costs no slot.
void Scheduler::lend(Wait& join) {
  Job& parent = *join.parent;
  if (parent.phase != Phase::running || std::exchange(join.lending, true)) return;
  if (Wait* held = std::exchange(parent.ties().held, nullptr)) {
    parent.pool->resuming.remove(&parent);
    release(*held);
  }
  if (!std::exchange(parent.lent, true)) --parent.pool->active;
  touch(*parent.pool);
}

void Scheduler::seal(WaitId id) {
  Wait& join = joins_.at(id);
  join.sealed = true;
  // After a restart every job counts as active, also one whose children ended meanwhile and whose slot is taken.
  if (join.parent != nullptr && join.parent->pool->active > join.parent->pool->concurrency()) lend(join);
  close_if_done(join);
}

bool Scheduler::takes_jobs(WaitId id) const {
  const auto join = joins_.find(id);
  return join != joins_.end() && !join->second.sealed;
}

void Scheduler::close_if_done(Wait& join) {
  if (!join.sealed || !join.pending.empty() || std::exchange(join.closed, true)) return;
  if (join.batch) {
    join.batch->pool->batches.erase(join.id);
    touch(*join.batch->pool);
    join.batch.reset();
  }
  const auto lends_too = [&](const Wait* other) { return other != &join && other->lending; };
  if (!join.lending || std::ranges::any_of(join.parent->ties().joins, lends_too)) return release(join);
  join.parent->ties().held = &join;
  join.parent->pool->resuming.push_back(join.parent);
  touch(*join.parent->pool);
}

void Scheduler::resume(Job& job) {
  job.pool->resuming.pop_front();
  job.lent = false;
  ++job.pool->active;
  release(*std::exchange(job.ties().held, nullptr));
}

void Scheduler::release(Wait& join) {
  if (join.parent != nullptr) std::erase(join.parent->ties().joins, &join);
  effects_.emplace_back(Release{join.id});
  joins_.erase(WaitId(join.id));
}

void Scheduler::call_off(WaitId id, const Ending& ending, Instant now) {
  const auto found = joins_.find(id);
  if (found == joins_.end()) return;
  Wait& join = found->second;
  join.sealed = false;  // So that it outlasts the loop.
  if (join.batch) join.batch->terms.fail_fast = false;
  for (Job* job : std::vector(join.pending.begin(), join.pending.end())) {
    if (job->owner == &join) {
      cancel(job->id, ending, now);
    } else {
      untie(join, *job);
    }
  }
  join.sealed = true;
  close_if_done(join);
}

void Scheduler::abandon(WaitId id, const Ending& ending, Instant now) {
  call_off(id, ending, now);
  const auto found = joins_.find(id);
  if (found == joins_.end()) return;
  Wait& join = found->second;
  while (!join.pending.empty()) untie(join, **join.pending.begin());
  close_if_done(join);
}

void Scheduler::dissolve_joins_of(Job& parent, Instant now) {
  if (!parent.ties_if_any) return;
  if (Wait* held = std::exchange(parent.ties().held, nullptr)) {
    parent.pool->resuming.remove(&parent);
    release(*held);
  }
  if (parent.ties().joins.empty()) return;
  const Ending ending = Ending::decided(Outcome::cancelled, text("cancelled: its parent, job {}, ended", parent.id));
  for (Wait* join : parent.ties().joins) join->lending = false;
  while (!parent.ties().joins.empty()) abandon(parent.ties().joins.back()->id, ending, now);
}

void Scheduler::leave_joins(Job& job, bool succeeded) {
  if (Wait* owner = job.owner; owner != nullptr && owner->batch) {
    ++owner->batch->done;
    hungry_batches_.insert(owner->id);
    if (!succeeded && std::exchange(owner->batch->terms.fail_fast, false)) {
      const Ending ending = Ending::decided(Outcome::cancelled, text("cancelled: job {} of its batch failed", job.id));
      for (const Job* sibling : owner->pending) doomed_.emplace_back(sibling->id, ending);
      owner->sealed = true;
    }
  }
  while (job.owner != nullptr || !std::as_const(job).ties().awaited_by.empty()) {
    Wait& join = job.owner != nullptr ? *job.owner : *job.ties().awaited_by.back();
    untie(join, job);
    close_if_done(join);
  }
}

// Admits the items that fit the batch's share. It stops at one that is turned away, which makes the batch hungry again.
void Scheduler::refill(Wait& join, Instant now) {
  if (!join.batch) return;
  Batch& batch = *join.batch;
  Pool& pool = *batch.pool;
  const unsigned share = std::min(batch.terms.share.value_or(kMostSlots), pool.concurrency());
  while (!batch.backlog.empty() && batch.admitted.size() < share) {
    Job& item = **batch.backlog.begin();
    const auto rejection = judge(pool, join.parent, true, false);
    // An item waits for its own batch's probe or fallbacks, where a single job would be turned away.
    const bool probing = pool.breaker.circuit() == Circuit::half_open;
    if (rejection && !batch.admitted.empty() && (probing || !falls_back(pool, *rejection))) return;
    item.arrived = now;
    item.sequence = ++last_sequence_;
    if (!rejection) {
      move(item, Phase::ready, now);
      continue;
    }
    Ending ending = Ending::decided(Outcome::rejected, reject(pool, *rejection, now).message);
    if (!falls_back(pool, *rejection)) return finish(item, std::move(ending), std::nullopt, now);
    fall_back(item, std::move(ending), now);
  }
}

// Counts one more running item. From the first on, the wait of the others is contention, no longer starvation.
void Scheduler::begin(Batch& batch, Instant now) {
  ++batch.running;
  if (std::exchange(batch.begun, true)) return;
  for (Job* item : batch.admitted) {
    if (item->phase != Phase::ready) continue;
    item->tail_since = now;
    batch.pool->tails.insert(batch.pool->unstarted.extract(item));
  }
}

}  // namespace bulkhead::policy
