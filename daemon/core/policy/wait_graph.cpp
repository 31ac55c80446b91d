#include "core/policy/wait_graph.hpp"

#include "core/policy/cycles.hpp"
#include "core/policy/pool.hpp"

namespace bulkhead::policy {
namespace {

std::optional<Refusal> check_wait(const Wait& wait, std::span<Job* const> jobs) {
  if (wait.parent == nullptr || jobs.empty()) return std::nullopt;
  if (auto refusal = WaitGraph::check_depth(wait)) return refusal;
  return find_cycle(*wait.parent, jobs);
}

// A slot that a holder has lent is for what holders wait for. If a server's leases could take it too, its threads would
// pass the limit. They need not, as long as no holder can be waiting for the server or for what it keeps.
bool is_a_server(const Job& parent, const Pool& leased) {
  return !parent.is_lease() && !parent.is_needed() && !parent.claim().has_more_than_slots() &&
         leased.runs_only_leases();
}

}  // namespace

void WaitGraph::nest(Wait& wait, Job& parent) {
  if (!parent.is_started() || wait.is_sealed) return;
  wait.parent = &parent;
  parent.relations.edit().waits.insert(&wait);
}

void WaitGraph::unnest(Wait& wait) {
  for (Job* job : wait.pending) {
    if (wait.needs_its_jobs) job->pool->change_need_count(*job, -1);
  }
  wait.parent->relations.edit().waits.erase(&wait);
  wait.parent = nullptr;
}

std::optional<Refusal> WaitGraph::check_depth(const Wait& wait) {
  if (wait.parent == nullptr || wait.parent->relations->depth + 1 < kDeepestNesting) return std::nullopt;
  return TooDeep{wait.parent->id()};
}

std::optional<Refusal> WaitGraph::watch(Wait& wait, std::span<Job* const> jobs) {
  if (auto refusal = check_wait(wait, jobs)) return refusal;
  for (Job* job : jobs) {
    if (job->relations.edit().watchers.insert(&wait).second) tie(wait, *job);
  }
  return std::nullopt;
}

void WaitGraph::own(Wait& wait, Job& job) {
  INVARIANT(job.owner == nullptr);
  job.owner = &wait;
  tie(wait, job);
}

std::optional<Refusal> WaitGraph::adopt(Wait& wait, Job& job) {
  if (auto refusal = check_wait(wait, std::array{&job})) return refusal;
  own(wait, job);
  job.pool->join_batch(job);
  return std::nullopt;
}

void WaitGraph::tie(Wait& wait, Job& job) {
  INVARIANT(!wait.is_sealed);
  wait.pending.insert(&job);
  if (wait.parent == nullptr) return;
  if (!wait.is_a_pipe) job.relations.edit().depth = std::max(job.relations->depth, wait.parent->relations->depth + 1);
  if (job.is_lease() && job.owner == &wait && is_a_server(*wait.parent, *job.pool)) wait.needs_its_jobs = false;
  if (wait.needs_its_jobs) job.pool->change_need_count(job, +1);
  lend(wait);
}

void WaitGraph::remove(Wait& wait, Job& job) {
  wait.pending.erase(&job);
  if (wait.parent != nullptr && wait.needs_its_jobs) job.pool->change_need_count(job, -1);
  if (job.owner == &wait) {
    if (!job.is_finished()) job.pool->leave_batch(job);
    job.owner = nullptr;
  } else {
    job.relations.edit().watchers.erase(&wait);
  }
  end_if_done(wait);
}

void WaitGraph::order_after(Job& job, Job& earlier) {
  job.relations.edit().after.insert(&earlier);
  earlier.relations.edit().dependents.insert(&job);
}

void WaitGraph::unorder(Job& job, Job& earlier) {
  job.relations.edit().after.erase(&earlier);
  earlier.relations.edit().dependents.erase(&job);
  if (job.relations->passes_need) earlier.pool->change_need_count(earlier, -1);
}

void WaitGraph::pass_need_on(Job& job) {
  for (Wait* wait : job.relations->waits) {
    if (wait->needs_its_jobs || !job.is_needed()) continue;
    wait->needs_its_jobs = true;
    for (Job* lease : wait->pending) lease->pool->change_need_count(*lease, +1);
  }
  if (job.relations->passes_need == job.is_needed()) return;
  job.relations.edit().passes_need = job.is_needed();
  for (Job* earlier : job.relations->after) earlier->pool->change_need_count(*earlier, job.is_needed() ? +1 : -1);
}

// A wait lends from its first job on, so that a refusal, or a batch that still reads its input, costs no slot.
void WaitGraph::lend(Wait& wait) {
  Job& parent = *wait.parent;
  if (parent.phase != Phase::running || wait.is_lending) return;
  wait.is_lending = true;
  ++parent.relations.edit().lending;
  if (parent.relations->held != nullptr) {
    parent.pool->unqueue_to_resume(parent);
    release_held(parent);
  }
  const bool needs_one_slot = wait.is_a_pipe && !wait.pending.empty() && (*wait.pending.begin())->claim().slots == 1;
  parent.pool->lend(parent, needs_one_slot);
}

void WaitGraph::seal(Wait& wait) {
  if (wait.is_sealed) return;
  wait.is_sealed = true;
  // After a restart every job counts as active, also one whose children ended meanwhile and whose slot is taken.
  if (wait.parent != nullptr && wait.parent->pool->slots_held() > wait.parent->pool->concurrency()) lend(wait);
  end_if_done(wait);
}

void WaitGraph::end_if_done(Wait& wait) {
  if (!wait.is_sealed || !wait.pending.empty() || wait.is_over) return;
  wait.is_over = true;
  if (wait.batch) {
    wait.batch->pool->close_batch(wait);
    wait.batch.reset();
  }
  if (!wait.is_lending) return release(wait);
  Job& parent = *wait.parent;
  if (--parent.relations.edit().lending > 0) return release(wait);
  parent.relations.edit().held = &wait;
  parent.pool->queue_to_resume(parent);
}

void WaitGraph::release_held(Job& job) {
  Wait& held = *job.relations->held;
  job.relations.edit().held = nullptr;
  release(held);
}

void WaitGraph::stop_lending(Job& job) {
  if (job.relations->held != nullptr) {
    job.pool->unqueue_to_resume(job);
    release_held(job);
  }
  for (Wait* wait : job.relations->waits) wait->is_lending = false;
  job.relations.edit().lending = 0;
}

void WaitGraph::release(Wait& wait) {
  if (wait.parent != nullptr) wait.parent->relations.edit().waits.erase(&wait);
  wait.parent = nullptr;
  effects_.emplace_back(Release{&wait});
}

}  // namespace bulkhead::policy
