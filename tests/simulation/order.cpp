#include "order.hpp"

namespace bulkhead::simulation {

void OrderCheck::end_round() {
  ready_.clear();
  for (const lifecycle::Job* job : jobs_.all()) {
    if (job->phase == policy::Phase::ready) ready_[job->id()] = {static_cast<bool>(job->is_later_item), job->arrived};
  }
}

void OrderCheck::started(const policy::Job& job) {
  if (ready_.erase(job.id()) == 0 && job.may_go_ahead) return;  // It may have begun before its recall arrived.
  if (job.phase != policy::Phase::running) return;
  expect(job.since < due_at(job), "that nothing starts after its deadline");
  if (!job.progress->root) return;  // It may have passed jobs that could not start.
  for (const auto& [id, place] : ready_) {
    const policy::Job* other = jobs_.find(id);
    if (other == nullptr || other->phase != policy::Phase::ready) continue;
    if (other->is_later_item != place.first || other->arrived != place.second) continue;
    if (other->pool != job.pool || other->record.user != job.record.user) continue;
    if (!may_pass(job, *other)) {
      compare(job, *other);
    } else if (other->arrived < job.arrived) {
      ++tally_[Feat::passing];
    }
  }
}

// What a large claim waits for must only ever become free, or it could starve. So a job may be passed only if it claims
// memory or items that the queue lacks, and only by one that takes none of those.
bool OrderCheck::may_pass(const policy::Job& first, const policy::Job& passed) const {
  const policy::Pool& pool = *passed.pool;
  const ResourceSpec* gpus = pool.spec().find_resource("gpu");
  std::set<std::string> free_items;
  if (gpus != nullptr) free_items.insert(gpus->items.begin(), gpus->items.end());
  std::uint64_t held_memory = 0;
  std::uint64_t wanted_memory = 0;
  std::size_t wanted_items = 0;
  for (const policy::Job* job : jobs_.all()) {
    const JobClaim& claim = job->claim();
    if (job->phase == policy::Phase::ready && job->pool == &pool) {
      wanted_memory += claim.memory;
      wanted_items += claim.uses.empty() ? 0 : claim.uses.front().count;
    }
    if (job == &first || job->phase != policy::Phase::running) continue;
    if (job->pool == &pool) held_memory += claim.memory;
    for (const ResourceItem& item : job->progress->holding.items) free_items.erase(item.name);
    for (const ResourceItem& item : job->progress->holding.inherited) free_items.erase(item.name);
  }
  const bool lacks_memory = passed.claim().memory > 0 && held_memory + wanted_memory > pool.spec().claimable_memory();
  const bool lacks_items = !passed.claim().uses.empty() && wanted_items > free_items.size();
  return (lacks_memory && first.claim().memory == 0) || (lacks_items && first.claim().uses.empty());
}

void OrderCheck::compare(const policy::Job& first, const policy::Job& passed) {
  const int lead = first.record.terms->priority - passed.record.terms->priority;
  if (lead != 0) return expect(lead > 0, "that a higher priority goes first");
  if (first.is_continuing != passed.is_continuing) {
    ++tally_[Feat::continuation];
    return expect(first.is_continuing, "that a request with a deadline that has begun goes first");
  }
  if (first.is_latency_sensitive && passed.is_newest_first) {
    return expect(first.is_newest_first && first.arrived >= passed.arrived,
                  "that the newest goes first during overload");
  }
  if (first.arrived <= passed.arrived) return;
  // The oldest latency-sensitive job may be behind a newer one, which a patient job in turn was before.
  expect(passed.is_latency_sensitive && (first.is_newest_first || !first.is_latency_sensitive),
         "that jobs go in order of arrival");
  if (first.is_newest_first) ++tally_[Feat::reversal];
}

}  // namespace bulkhead::simulation
