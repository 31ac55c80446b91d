#include "core/policy/admission.hpp"

#include "core/policy/claims.hpp"

namespace bulkhead::policy {
namespace {

// A full queue refuses only those who fill it: a user who has less than an equal part of it may still queue that much.
// Each further user's part is smaller, so the total grows slowly, and it stops at this multiple of the bound.
constexpr std::uint64_t kLongestQueueInBounds = 10;

bool has_room_for(Uid user, const Pool& pool) {
  if (pool.bounded() < pool.queue()) return true;
  const bool has_less_than_an_equal_part = pool.bounded_of(user) * std::uint64_t{pool.users_in_queue()} < pool.queue();
  return has_less_than_an_equal_part && pool.bounded() < kLongestQueueInBounds * pool.queue();
}

bool has_fallback_for(const Pool& pool, Rejection rejection) {
  const auto& fallback = pool.spec().fallback;
  return fallback && (rejection == Rejection::degraded || fallback->covers(Outcome::rejected));
}

}  // namespace

bool is_from_within(const Job* parent, const Pool& pool) {
  while (parent != nullptr && parent->pool != &pool)
    parent = parent->owner != nullptr ? parent->owner->parent : nullptr;
  return parent != nullptr;
}

std::optional<Rejection> judge(const Pools& pools, const Pool& pool, const Applicant& applicant) {
  // Work that is under way needs this job, so turning it away would fail that work.
  const bool continues = applicant.parent != nullptr && (applicant.parent->pool == &pool || pool.waiting() > 0);
  const PoolState state = pool.state();
  const bool is_draining = state == PoolState::draining || state == PoolState::retiring;
  if (is_draining && !continues && !applicant.is_item) return Rejection::draining;
  if (state == PoolState::degraded) return Rejection::degraded;

  const bool waits_out_breaker = applicant.is_patient && !pool.spec().falls_back_on(Outcome::rejected);
  const Circuit circuit = waits_out_breaker ? Circuit::closed : pool.breaker.circuit();
  const bool has_its_probes = pool.breaker.probes_wanted() <= pool.unstarted().size() + pool.later_items().size();
  if (circuit == Circuit::open) return Rejection::circuit_open;
  if (circuit == Circuit::half_open && has_its_probes && !continues) return Rejection::circuit_open;

  if (applicant.is_patient || applicant.is_item || has_room_for(applicant.user, pool)) return std::nullopt;
  // A script that waits for one job at a time cannot flood the queue, as a server can.
  const bool is_only_child =
      applicant.parent != nullptr && !applicant.is_latency_sensitive && applicant.parent->relations->waits.size() == 1;
  if (is_only_child || is_from_within(applicant.parent, pool)) return std::nullopt;
  const bool is_next = !applicant.is_blocked && pool.ready().empty() && !pool.has_jobs_to_resume();
  const bool has_a_slot = pool.slots_held() + pool.expected() < pool.concurrency();
  if (is_next && has_a_slot && !pools.is_held(pool) && is_free(*applicant.claim, pool)) return std::nullopt;
  return Rejection::queue_full;
}

Rejected facts_of(const Pool& pool, Rejection rejection, Uid user, Instant now) {
  Rejected rejected{pool.name(), rejection, pool.queue(), pool.bounded(), std::nullopt, pool.is_retiring};
  rejected.queued_by_others = pool.bounded() - pool.bounded_of(user);
  if (pool.breaker.circuit() == Circuit::open) rejected.open_for = pool.breaker.deadline() - now;
  return rejected;
}

bool has_room_in_fallback(const Pool& pool) {
  const auto& fallback = pool.spec().fallback;
  return fallback && pool.fallbacks() < fallback->concurrency && !pool.has_lost_cpus;
}

bool is_fallback_full(const Pool& pool, Rejection rejection) {
  return has_fallback_for(pool, rejection) && pool.fallbacks() >= pool.spec().fallback->concurrency;
}

bool falls_back(const Pools& pools, const Pool& pool, Rejection rejection) {
  return pools.can_launch() && has_fallback_for(pool, rejection) && has_room_in_fallback(pool);
}

}  // namespace bulkhead::policy
