// A batch has begun, and other work keeps its next item waiting.
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "core/alerts/rule.hpp"

namespace bulkhead::alerts {
namespace {

Verdict judge_contention(const Subject& subject) {
  const policy::Pool& pool = subject.pool;
  if (pool.later_items().empty() || subject.pools.is_held(pool)) return {};
  const policy::Job& item = *pool.later_items().front();
  const bool waits_only_for_itself = batch_of(item)->running >= pool.most_at_once(item.claim());
  return waits_only_for_itself ? Verdict() : judge_wait(subject, contending_since(item));
}

Description describe_contention(const Subject& subject) {
  const policy::Job& item = *subject.pool.later_items().front();
  const policy::Wait& wait = *item.owner;
  const policy::Batch& batch = *wait.batch;
  return {{text("batch {} has {} of {}{} items done, and the next has waited {} behind other work", batch.terms.id,
                batch.done, wait.is_sealed ? "" : "at least ", batch.done + wait.pending.size(),
                format_duration(subject.now - contending_since(item))),
           "give the holders or the batch a pool of their own, or limit the holders' share with -j"},
          &wait};
}

}  // namespace

const Rule kContention{judge_contention, describe_contention};

}  // namespace bulkhead::alerts
