// The part of Jobs that is for items that were handed over ahead.
#include "common/base/format.hpp"
#include "keeper/jobs.hpp"

namespace bulkhead::keeper {

void Jobs::recall(JobId id) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end() || !found->second.is_in_line()) return;
  lines_.remove(*found->second.batch, id);
  bytes_of_notes_ -= found->second.result.ended.note.size();
  jobs_.erase(found);
  callbacks_.on_returned(id);
}

void Jobs::return_line(JobId batch) {
  while (const auto item = lines_.first_of(batch)) recall(*item);
}

void Jobs::return_all_lines() {
  while (const auto batch = lines_.any_batch()) return_line(*batch);
}

// After anything but a success, the breaker, a retry or --fail-fast may have a say.
Jobs::Job* Jobs::pass_slot_on(Job& job) {
  Ended& ended = job.result.ended;
  if (!job.batch) return nullptr;
  if (ended.ending.outcome != Outcome::succeeded) return_line(*job.batch);
  ended.successor = lines_.first_of(*job.batch);
  if (!ended.successor) return nullptr;
  lines_.remove(*job.batch, *ended.successor);
  Job& successor = jobs_.at(*ended.successor);
  successor.result.ended.slot = ended.slot;
  successor.unstarted->order.context.env.add(text("BULKHEAD_SLOT={}", *ended.slot));
  return &successor;
}

}  // namespace bulkhead::keeper
