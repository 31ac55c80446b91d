#include "core/policy/claims.hpp"

namespace bulkhead::policy {
namespace {

using Kind = Commodity::Kind;

std::int64_t amount_in(const Amounts& amounts, const Commodity& commodity) {
  const auto found = amounts.find(commodity);
  return found == amounts.end() ? 0 : found->second;
}

Amounts amounts_of(const JobClaim& claim, unsigned slots, bool is_root) {
  Amounts amounts{{{Kind::slots}, slots}};
  if (is_root) amounts[{Kind::root_slots}] = slots;
  if (claim.memory > 0) amounts[{Kind::memory}] = static_cast<std::int64_t>(claim.memory);
  for (const JobClaim::Use& use : claim.uses) amounts[{Kind::items, use.resource}] = use.count;
  return amounts;
}

Amounts wanted_by(const Job& job) {
  return amounts_of(job.claim(), job.pool->slots_for(job.claim()), !job.is_needed());
}

std::optional<Shortage> first_shortage(const Amounts& wanted, const Amounts& available) {
  for (const auto& [commodity, amount] : wanted) {
    const std::int64_t there = std::max<std::int64_t>(amount_in(available, commodity), 0);
    if (amount > there) return Shortage{commodity, amount, there};
  }
  return std::nullopt;
}

template <class Counts>
Amounts capacity_less(const Pool& pool, const Holdings::Totals& held, Counts counts_as_holder) {
  Amounts left{{{Kind::slots}, pool.concurrency() - held.slots},
               {{Kind::root_slots}, pool.concurrency() - held.root_slots},
               {{Kind::memory}, static_cast<std::int64_t>(pool.spec().claimable_memory()) - held.memory}};
  for (const ResourceSpec& resource : pool.spec().resources) {
    left[{Kind::items, resource.name}] = std::ranges::count_if(resource.items, [&](const std::string& name) {
      const Job* holder = pool.holdings().holder_of({resource.name, name});
      return holder == nullptr || !counts_as_holder(*holder);
    });
  }
  return left;
}

// What the pool is sure to have once its active jobs have ended.
Amounts left_by_waiting_jobs(const Pool& pool) {
  return capacity_less(pool, pool.holdings().of_waiting(), [](const Job& holder) { return holder.has_lent; });
}

// A job that lacks memory or items starts only after one of their holders has ended, which frees its other holdings
// too. This is the least that any of them would free.
Amounts freed_on_the_way(const Job& job, const Amounts& free) {
  const std::optional<Shortage> shortage = shortage_of(job, free);
  if (!shortage || shortage->commodity.can_be_lent()) return {};
  std::optional<Amounts> least;
  for (const Job* holder : holders_of(shortage->commodity, *job.pool)) {
    if (holder->has_lent || holder->pool != job.pool) return {};
    const Amounts held = amounts_of(holder->claim(), holder->progress->holding.slots, holder->progress->root);
    if (!least) least = held;
    for (auto& [commodity, amount] : *least) amount = std::min(amount, amount_in(held, commodity));
  }
  if (least) least->erase(shortage->commodity);
  return least.value_or(Amounts());
}

// What is free, less what is saved for the jobs that have been passed so far.
class Room {
 public:
  explicit Room(const Pool& pool) : free_(free_in(pool)), within_reach_(left_by_waiting_jobs(pool)) {}

  [[nodiscard]] bool admits(const Job& job) const {
    return !shortage_of(job, job.is_needed() ? for_needed_ : for_roots_);
  }

  // Its claim cannot be met before a waiting job has ended, and that may be waiting for any needed job.
  [[nodiscard]] bool is_obstructed(const Job& job) const { return shortage_of(job, within_reach_).has_value(); }

  [[nodiscard]] bool has_spare_slot() const { return amount_in(for_roots_, {Kind::slots}) > 0; }

  // Needed jobs are held back only for a job that is sure to start without them. That is promise 6.
  void save_for(const Job& job) {
    const bool is_sure = !is_obstructed(job) && (job.is_needed() || !has_obstruction_);
    if (!is_sure) has_obstruction_ = true;
    const Amounts freed = freed_on_the_way(job, free_);
    for (const auto& [commodity, amount] : wanted_by(job)) {
      const std::int64_t saved = std::max<std::int64_t>(amount - amount_in(freed, commodity), 0);
      for_roots_[commodity] -= saved;
      if (is_sure) for_needed_[commodity] -= saved;
    }
  }

 private:
  Amounts free_;
  Amounts within_reach_;
  Amounts for_roots_ = free_;
  Amounts for_needed_ = free_;
  bool has_obstruction_ = false;
};

}  // namespace

std::optional<Shortage> shortage_of(const Job& job, const Amounts& available) {
  return first_shortage(wanted_by(job), available);
}

Amounts free_in(const Pool& pool) {
  return capacity_less(pool, pool.holdings().of_all(), [](const Job&) { return true; });
}

Amounts left_by(const JobSet& holders, const Pool& pool) {
  Holdings::Totals held;
  for (const Job* holder : holders) {
    if (holder->pool == &pool) held.memory += static_cast<std::int64_t>(holder->claim().memory);
  }
  return capacity_less(pool, held, [&](const Job& holder) { return holders.contains(&holder); });
}

std::vector<const Job*> holders_of(const Commodity& commodity, const Pool& pool) {
  if (commodity.can_be_lent()) return pool.holders();
  std::set<const Job*, OldestFirst> holders;
  if (commodity.kind == Kind::memory) {
    for (const Job* job : pool.holdings().claimants()) {
      if (job->claim().memory > 0) holders.insert(job);
    }
  } else if (const ResourceSpec* resource = pool.spec().find_resource(commodity.resource)) {
    for (const std::string& name : resource->items) {
      if (const Job* holder = pool.holdings().holder_of({resource->name, name})) holders.insert(holder);
    }
  }
  return {holders.begin(), holders.end()};
}

bool is_free(const JobClaim& claim, const Pool& pool) {
  return !first_shortage(amounts_of(claim, claim.slots, true), free_in(pool));
}

Result<> check_still_fits(const Job& job) {
  return job.claim().has_more_than_slots() ? check_fit(job.claim(), job.pool->spec(), kMostSlots) : Result<>();
}

Choice choose(const Pool& pool, bool roots_too) {
  Job* first = pool.ready().next(roots_too);
  if (first == nullptr || first->record.terms->claim == SharedClaim()) return {.job = first, .has_spare_slot = true};

  Room room(pool);
  std::vector<Job*> contenders = pool.ready().contenders(roots_too);
  for (std::size_t index = 0; index < contenders.size(); ++index) {
    Job& job = *contenders[index];
    if (room.admits(job) || !check_still_fits(job)) return {&job, &job == first ? nullptr : first, true};
    room.save_for(job);
    // What obstructs it may be waiting for a job behind it.
    Job* behind = job.is_needed() && room.is_obstructed(job) ? pool.ready().next_unlike(job) : nullptr;
    if (behind != nullptr) contenders.push_back(behind);
  }
  return {.waiting = first, .has_spare_slot = room.has_spare_slot()};
}

}  // namespace bulkhead::policy
