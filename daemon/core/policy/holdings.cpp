#include "core/policy/holdings.hpp"

#include "common/base/invariant.hpp"

namespace bulkhead::policy {
namespace {

void add_to(Holdings::Totals& totals, const Job& job, std::int64_t change) {
  totals.slots += change * job.slots_in_use();
  if (job.progress->root) totals.root_slots += change * job.progress->holding.slots;
  totals.memory += change * static_cast<std::int64_t>(job.claim().memory);
}

void add_to(JobSet& jobs, Job& job, int change) {
  if (change > 0) {
    jobs.insert(&job);
  } else {
    jobs.erase(&job);
  }
}

void add_to(std::multimap<ResourceItem, const Job*>& holders, const ResourceItem& item, const Job& job, int change) {
  if (change > 0) {
    holders.emplace(item, &job);
    return;
  }
  auto entry = holders.lower_bound(item);
  while (entry->second != &job) ++entry;
  holders.erase(entry);
}

}  // namespace

std::vector<ResourceItem> items_to_inherit(const Job& job) {
  const Job* parent = parent_of(job);
  if (parent == nullptr || job.executor != Executor::process) return {};
  const Holding& holding = parent->progress->holding;
  std::vector<ResourceItem> items = holding.items;
  items.insert(items.end(), holding.inherited.begin(), holding.inherited.end());
  std::erase_if(items, [&](const ResourceItem& item) {
    return std::ranges::count(job.claim().uses, item.resource, &JobClaim::Use::resource) > 0;
  });
  return items;
}

void Holdings::count(Job& job, int change) {
  add_to(all_, job, change);
  add_to(users_[job.record.user].totals, job, change);
  if (job.has_lent) add_to(waiting_, job, change);
  count_number(job.progress->holding.number, change);
  if (job.claim().jobserver) add_to(builds_, job, change);
  count_items(job, change);
  if (!job.claim().has_more_than_slots()) return;
  add_to(claimants_, job, change);
  if (job.has_lent) add_to(host_.waiting_claimants, job, change);
}

void Holdings::count_number(unsigned number, int change) {
  if (number == 0) return;
  if (number >= numbers_.size()) numbers_.resize(number + 1);
  numbers_[number] += change;
  if (change < 0) first_free_number_ = std::min(first_free_number_, number);
}

void Holdings::count_items(const Job& job, int change) {
  for (const ResourceItem& item : job.progress->holding.items) {
    users_[job.record.user].items[item.resource] += change;
    host_.has_news_of_items = true;
    add_to(host_.items, item, job, change);
  }
  for (const ResourceItem& item : job.progress->holding.inherited) {
    if (!host_.items.contains(item)) host_.has_news_of_items = true;
    add_to(host_.inherited_items, item, job, change);
  }
}

Holding Holdings::assign(const Job& job, const PoolSpec& pool, unsigned slots) {
  Holding holding{.slots = slots, .inherited = items_to_inherit(job)};
  if (job.executor == Executor::process) {
    while (first_free_number_ < numbers_.size() && numbers_[first_free_number_] > 0) ++first_free_number_;
    holding.number = first_free_number_;
  }
  for (const JobClaim::Use& use : job.claim().uses) {
    const std::size_t wanted = holding.items.size() + use.count;
    for (const std::string& name : pool.find_resource(use.resource)->items) {
      ResourceItem item{use.resource, name};
      if (holding.items.size() < wanted && holder_of(item) == nullptr) holding.items.push_back(std::move(item));
    }
    INVARIANT(holding.items.size() == wanted);
  }
  return holding;
}

const Job* Holdings::holder_of(const ResourceItem& item) const {
  if (const auto found = host_.items.find(item); found != host_.items.end()) return found->second;
  const auto heir = host_.inherited_items.find(item);
  return heir == host_.inherited_items.end() ? nullptr : heir->second;
}

double Holdings::share_of(Uid user, const PoolSpec& pool, unsigned concurrency) const {
  const auto found = users_.find(user);
  if (found == users_.end()) return 0;
  const auto part = [](std::int64_t held, std::uint64_t all) {
    return static_cast<double>(held) / static_cast<double>(all);
  };
  const OfUser& held = found->second;
  double share = std::max(part(held.totals.slots, concurrency), part(held.totals.memory, pool.claimable_memory()));
  for (const auto& [name, count] : held.items) {
    const ResourceSpec* resource = pool.find_resource(name);
    if (resource != nullptr) share = std::max(share, part(count, resource->items.size()));
  }
  return share;
}

}  // namespace bulkhead::policy
