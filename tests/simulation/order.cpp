#include "order.hpp"

namespace bulkhead::simulation {

void OrderCheck::end_round() {
  ready_.clear();
  for (const lifecycle::Job* job : jobs_.all()) {
    if (job->phase == policy::Phase::ready) ready_[job->id()] = {static_cast<bool>(job->is_tail), job->arrived};
  }
}

void OrderCheck::started(const policy::Job& job) {
  ready_.erase(job.id());
  if (job.phase != policy::Phase::running) return;
  expect(job.since < due_at(job), "that nothing starts after its deadline");
  if (!job.progress->root) return;  // It may have passed jobs that could not start.
  for (const auto& [id, place] : ready_) {
    const policy::Job* other = jobs_.find(id);
    if (other == nullptr || other->phase != policy::Phase::ready) continue;
    if (other->is_tail != place.first || other->arrived != place.second) continue;
    if (other->pool == job.pool && other->record.user == job.record.user) compare(job, *other);
  }
}

void OrderCheck::compare(const policy::Job& first, const policy::Job& passed) {
  const int lead = first.record.terms.priority - passed.record.terms.priority;
  if (lead != 0) return expect(lead > 0, "that a higher priority goes first");
  if (first.is_continuing != passed.is_continuing) {
    ++tally_[Feat::continuation];
    return expect(first.is_continuing, "that a request with a deadline that has begun goes first");
  }
  if (first.is_hurried && passed.is_reversed) {
    return expect(first.is_reversed && first.arrived >= passed.arrived,
                  "that the newest goes first while a queue stands");
  }
  if (first.arrived <= passed.arrived) return;
  // The oldest hurried job may be behind a newer one, which a patient job in turn was before.
  expect(passed.is_hurried && (first.is_reversed || !first.is_hurried), "that jobs go in order of arrival");
  if (first.is_reversed) ++tally_[Feat::reversal];
}

}  // namespace bulkhead::simulation
