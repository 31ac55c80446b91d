#include "oracle.hpp"

#include "common/base/format.hpp"
#include "trace.hpp"

namespace bulkhead::simulation {

void expect(bool condition, std::string_view promise, std::optional<WorkId> work) {
  if (!condition) throw Broken(text("promise {}{}", promise, work ? text(" (work {})", *work) : ""));
}

WorkId Oracle::wanted(Work work) {
  books_.push_back({.work = work, .may_be_lost = work.is_call});
  return books_.size() - 1;
}

void Oracle::accepted(WorkId work, JobId job) {
  expect(books_.at(work).job.value_or(job) == job, "5: a request makes one job", work);
  expect(jobs_.try_emplace(job, work).first->second == work, "5: an id names one job", work);
  books_.at(work).job = job;
}

void Oracle::refused(WorkId work) {
  Book& book = books_.at(work);
  expect(book.runs == 0 && !book.has_had_fallback, "5: a job that was refused has not run", work);
  book.must_not_start = true;
}

void Oracle::all_may_be_cancelled() {
  for (Book& book : books_) book.may_be_cancelled = true;
}

void Oracle::cancel_confirmed(WorkId work) {
  ++tally_[Feat::confirmed_cancel];
  if (books_.at(work).work.is_detached) books_.at(work).must_not_start = true;
}

void Oracle::allow_slots(const std::string& pool, unsigned slots) {
  Capacity& capacity = capacities_[pool];
  capacity.most_slots = std::max(capacity.most_slots, slots);
  capacity.fewest_slots = std::min(capacity.fewest_slots, slots);
}

void Oracle::allow_memory(const std::string& pool, std::uint64_t bytes) {
  capacities_[pool].memory = std::max(capacities_[pool].memory, bytes);
}

void Oracle::started(WorkId work, bool is_fallback, const Holding& holding) {
  trace("work {} starts{}", work, is_fallback ? " its fallback" : "");
  Book& book = books_.at(work);
  expect(!book.is_running, "5: a job runs once at a time", work);
  expect((!book.told || book.is_left_behind) && !book.must_not_start,
         "5: nothing starts after an outcome, a refusal or a cancel", work);
  expect(!book.has_had_fallback, "5: a fallback is the last to run", work);
  expect(!book.last_run || is_failure(book.last_run->outcome), "5: only a failure is followed by another run", work);
  for (const WorkId earlier : book.work.after) {
    const std::optional<Ending>& ending = books_.at(earlier).last_run;
    const bool has_succeeded = ending && ending->outcome == Outcome::succeeded;
    const Book& before = books_.at(earlier);
    // An attached job that is queued at a crash comes back under another id, and one that is lost may have succeeded.
    const bool is_unsure = !before.work.is_detached || before.may_be_lost;
    if (book.work.condition == Condition::success) expect(has_succeeded, "that --after holds", work);
    if (book.work.condition == Condition::failure)
      expect(!has_succeeded || is_unsure, "that --after-failure holds", work);
    expect(!before.is_running || is_unsure, "that a job comes after the end of another", work);
  }
  expect(book.work.key.empty() || ++running_keys_[book.work.key] == 1, "that a key runs once at a time", work);
  book.is_running = true;
  book.has_had_fallback = is_fallback;
  if (is_fallback) {
    ++tally_[Feat::fallback];
    return;
  }
  expect(++book.runs <= book.work.retries + 1, "5: each attempt starts once", work);
  if (book.runs > 1) ++tally_[Feat::retry];
  book.last_run.reset();
  book.holding = holding;
  book.tokens = 0;
  if (!holding.items.empty()) ++tally_[Feat::item];
  check_holding(work);
  holders_.insert(work);
  take_slot(work);
}

void Oracle::check_holding(WorkId work) const {
  const Book& book = books_.at(work);
  const JobClaim& claim = book.work.claim;
  const Capacity& capacity = capacities_.at(book.work.pool);
  const std::set<ResourceItem> items(book.holding.items.begin(), book.holding.items.end());
  expect(book.holding.slots >= std::min(claim.slots, capacity.fewest_slots), "that a job gets its slots", work);
  for (const JobClaim::Use& use : claim.uses) {
    expect(std::ranges::count(items, use.resource, &ResourceItem::resource) == use.count, "that a job gets its items",
           work);
  }
  std::uint64_t memory = claim.memory;
  for (const WorkId id : holders_) {
    const Book& other = books_.at(id);
    for (const ResourceItem& item : other.holding.items)
      expect(!items.contains(item), "that no item is held twice", work);
    for (const ResourceItem& item : other.holding.inherited)
      expect(!items.contains(item), "that no item is given out while a child of its last holder runs", work);
    if (other.work.pool != book.work.pool) continue;
    memory += other.work.claim.memory;
    expect(book.holding.number == 0 || other.holding.number != book.holding.number, "that slot numbers differ", work);
  }
  expect(memory <= capacity.memory, "that no more memory is claimed than a pool has", work);
}

void Oracle::count_tokens(WorkId work, unsigned tokens) {
  Book& book = books_.at(work);
  const bool has_more = tokens > book.tokens;
  book.tokens = tokens;
  if (!has_more || !book.is_active) return;
  ++tally_[Feat::token];
  take_slot(work);
}

void Oracle::take_slot(WorkId work) {
  Book& book = books_.at(work);
  book.is_active = true;
  unsigned slots = 0;
  for (const WorkId id : holders_) {
    const Book& other = books_.at(id);
    if (other.is_active && other.work.pool == book.work.pool) slots += other.holding.slots + other.tokens;
  }
  expect(slots <= capacities_.at(book.work.pool).most_slots, "3: active jobs hold no more slots than there are", work);
}

void Oracle::waits(WorkId work) { books_.at(work).is_active = false; }

void Oracle::goes_on(WorkId work) {
  ++tally_[Feat::nested_reply];
  if (!books_.at(work).has_had_fallback) take_slot(work);
}

void Oracle::ended(WorkId work, const Ending& ending) {
  trace("work {} ends as {}", work, name_of(ending.outcome));
  waits(work);
  holders_.erase(work);
  Book& book = books_.at(work);
  book.is_running = false;
  if (!book.work.key.empty()) --running_keys_[book.work.key];
  (book.has_had_fallback ? book.fallback_run : book.last_run) = ending;
}

void Oracle::keeper_died() {
  trace("the keeper dies");
  ++tally_[Feat::keeper_crash];
  for (Book& book : books_) book.may_be_lost = true;
}

void Oracle::told(WorkId work, const JobResult& result) {
  Book& book = books_.at(work);
  const bool is_late = result.finished >= book.work.deadline;
  if (is_late) ++tally_[Feat::missed_deadline];
  book.is_left_behind = book.work.is_call && is_late && result.ending.outcome == Outcome::timed_out && !result.fallback;
  expect(!book.is_running || book.is_left_behind, "4: a job ends after its processes", work);
  if (book.told) {
    expect(book.told->ending == result.ending && book.told->fallback == result.fallback, "5: a job has one outcome",
           work);
    return;
  }
  if (!book.is_left_behind) check_truth(work, result);
  book.told = result;
  const Outcome outcome = result.ending.outcome;
  for (const auto& [which, feat] : {std::pair(Outcome::succeeded, Feat::success),
                                    {Outcome::lost, Feat::loss},
                                    {Outcome::skipped, Feat::skip},
                                    {Outcome::expired, Feat::expiry}}) {
    if (outcome == which) ++tally_[feat];
  }
}

void Oracle::check_truth(WorkId work, const JobResult& result) const {
  const Book& book = books_.at(work);
  const Outcome outcome = result.ending.outcome;
  const auto is_true = [&](bool condition) {
    expect(condition, text("5: the outcome {} is true", name_of(outcome)), work);
  };
  if (outcome == Outcome::lost) return is_true(book.may_be_lost);
  if (outcome == Outcome::cancelled) {
    const bool was_done = book.last_run && book.last_run->outcome == Outcome::succeeded;
    return is_true(book.may_be_cancelled && !was_done);
  }
  if (result.ending.reason.find("deadline") != std::string::npos) {
    const bool has_failed = book.last_run && is_failure(book.last_run->outcome);
    is_true(result.finished >= book.work.deadline && (outcome == Outcome::expired ? book.runs == 0 : has_failed));
  } else {
    is_true(book.runs > 0 ? book.last_run == result.ending : outcome != Outcome::succeeded && !is_failure(outcome));
  }
  expect(result.attempts == book.runs, "5: attempts are counted truly", work);
  if (outcome == Outcome::skipped) {
    const auto may_have_failed = [this](WorkId id) {
      const Book& earlier = books_.at(id);
      // An attached job that is queued at a crash comes back under another id.
      return earlier.may_be_lost || !earlier.work.is_detached || !earlier.last_run ||
             earlier.last_run->outcome != Outcome::succeeded;
    };
    const auto has_succeeded = [this](WorkId id) {
      return books_.at(id).last_run && books_.at(id).last_run->outcome == Outcome::succeeded;
    };
    is_true(book.work.condition == Condition::success
                ? std::ranges::any_of(book.work.after, may_have_failed)
                : book.work.condition == Condition::failure && std::ranges::any_of(book.work.after, has_succeeded));
  }

  if (result.fallback && result.fallback->outcome == Outcome::lost) return is_true(book.may_be_lost);
  expect(result.fallback == book.fallback_run, "5: a fallback's answer is true", work);
  const bool is_owed = book.work.is_owed_a_fallback && outcome == Outcome::failed && !book.may_be_cancelled;
  expect(result.fallback || !is_owed, "that a failed job gets its fallback", work);
}

std::vector<JobId> Oracle::open_jobs() const {
  std::vector<JobId> open;
  for (const auto& [job, work] : jobs_) {
    if (!books_.at(work).told) open.push_back(job);
  }
  return open;
}

}  // namespace bulkhead::simulation
