// Between two short items, a slot would idle while the end comes to the daemon and the next launch goes back. So where
// it is certain that the next item gets the slot, the keeper has it beforehand. When that is in doubt, it is recalled.
#include "core/policy/scheduler.hpp"

namespace bulkhead::policy {
namespace {

constexpr Duration kLongestQuickItem = 50ms;
constexpr unsigned kQuickSuccessesToBegin = 4;
constexpr unsigned kMostAheadBeyondShare = 14;

bool is_sure_of_its_slots(const Pools& pools, const Batch& batch) {
  const Pool& pool = *batch.pool;
  const bool is_undisturbed = pool.state() == PoolState::active && !pools.hold_on(pool) &&
                              pool.breaker.circuit() == Circuit::closed && pool.slots_held() <= pool.concurrency();
  const bool has_no_rival = pool.ready().empty() && pool.waiting() == 0 && pool.holdings().builds().empty();
  return is_undisturbed && has_no_rival && batch.quick_successes >= kQuickSuccessesToBegin &&
         batch.running == pool.share_of(batch.terms);
}

}  // namespace

void Scheduler::note_pace(const Job& job, const Ending& ending, Instant now) {
  Batch* batch = batch_of(job);
  if (batch == nullptr) return;
  const bool is_quick = ending.outcome == Outcome::succeeded && now - job.since <= kLongestQuickItem;
  batch->quick_successes = is_quick ? std::min(batch->quick_successes + 1, kMostSlots) : 0;
}

bool Scheduler::recall(Pool& pool) {
  for (Wait* wait : pool.batches_ahead) {
    Batch& batch = *wait->batch;
    if (batch.is_recalling || is_sure_of_its_slots(pools_, batch)) continue;
    batch.is_recalling = true;
    for (Job* item : batch.ahead) effects_.emplace_back(Recall{item});
    return true;
  }
  return false;
}

bool Scheduler::hand_ahead(Pool& pool) {
  WaitSet& quick = pool.chores.quick_batches;
  if (quick.empty()) return false;
  Wait& wait = **quick.begin();
  Batch& batch = *wait.batch;
  Job* item = batch.backlog.empty() ? nullptr : *batch.backlog.begin();
  const std::size_t most = std::min(batch.quick_successes, batch.running + kMostAheadBeyondShare);
  const bool is_plain = item != nullptr && item->may_go_ahead && !item->is_stopped && !wait.deadline &&
                        batch.terms.claim == SharedClaim() && items_to_inherit(*item).empty();
  if (!is_plain || batch.is_recalling || batch.ahead.size() >= most || !is_sure_of_its_slots(pools_, batch)) {
    quick.erase(quick.begin());
    return true;
  }
  // The keeper's note is made now, and must tell of an attempt that is under way.
  item->progress.edit().root = !item->is_needed();
  ++item->progress.edit().attempts;
  pool.move(*item, Phase::ahead, item->since);
  effects_.emplace_back(HandAhead{item});
  return true;
}

void Scheduler::take_over(Job& item, unsigned slot_number, Instant now) {
  INVARIANT(item.phase == Phase::ahead);
  item.pool->leave(item);
  item.arrived = now;
  item.progress.edit().holding = {.number = slot_number};
  item.pool->enter(item, Phase::running, now);
}

}  // namespace bulkhead::policy
