// A job has waited too long for its first slot.
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "core/alerts/rule.hpp"
#include "core/wording/reasons.hpp"

namespace bulkhead::alerts {
namespace {

// While a pool is held, the items of batches that have begun starve like any other job.
const policy::Job* oldest(const Subject& subject) {
  const policy::Pool& pool = subject.pool;
  if (!pool.unstarted().empty()) return pool.unstarted().front();
  return !pool.later_items().empty() && subject.pools.is_held(pool) ? pool.later_items().front() : nullptr;
}

Finding slots_are_taken(const policy::Job& job) {
  const policy::Pool& pool = *job.pool;
  std::string cause =
      pool.concurrency() == 1 ? "its only slot is taken" : text("all {} slots are taken", pool.concurrency());
  if (pool.has_free_slot()) cause = wording::explain_shortage(job).text;
  return {cause, text("cancel a holder that is stuck with `bulkhead cancel ID`{}, or add slots with `bulkhead resize "
                      "{} --concurrency N`",
                      pool.spec().timeout ? "" : ", give the pool a timeout", pool.name())};
}

Verdict judge_starvation(const Subject& subject) {
  const policy::Job* job = oldest(subject);
  return job != nullptr ? judge_wait(subject, job->since) : Verdict();
}

Description describe_starvation(const Subject& subject) {
  const policy::Pool& pool = subject.pool;
  const policy::Job& job = *oldest(subject);
  const Finding obstacle = wording::describe_hold(subject.pools, pool, subject.now).value_or(slots_are_taken(job));
  return {{text("job {} has waited {} to start, with {} queued: {}", job.id(), format_duration(subject.now - job.since),
                pool.queued(), obstacle.cause),
           obstacle.next_step}};
}

}  // namespace

const Rule kStarvation{judge_starvation, describe_starvation};

}  // namespace bulkhead::alerts
