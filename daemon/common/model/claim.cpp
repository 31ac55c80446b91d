#include "common/model/claim.hpp"

#include <cctype>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead {
namespace {

Result<> check_memory_fit(std::uint64_t memory, const PoolSpec& pool) {
  const auto too_much = [&](std::string_view limit, std::uint64_t most) {
    return fail("a claim of {} of memory can never fit in pool '{}': {} is {}", format_size(memory), pool.name, limit,
                format_size(most));
  };
  const Limits& limits = pool.limits;
  if (limits.job_memory && memory > *limits.job_memory) return too_much("its job_memory", *limits.job_memory);
  if (memory <= pool.claimable_memory()) return {};
  return too_much(limits.memory ? "its memory" : "the host's memory", pool.claimable_memory());
}

Result<> check_use_fit(const JobClaim::Use& use, const PoolSpec& pool) {
  if (const ResourceSpec* resource = pool.find_resource(use.resource)) {
    if (use.count <= resource->items.size()) return {};
    return fail("a claim of {} of {} can never fit in pool '{}', which has {}", count_of(use.count, "item"),
                use.resource, pool.name, resource->items.size());
  }
  std::vector<std::string_view> names;
  names.reserve(pool.resources.size());
  for (const ResourceSpec& resource : pool.resources) names.push_back(resource.name);
  return fail("pool '{}' has no resource {}; {}", pool.name, in_quotes(use.resource),
              names.empty() ? "it has no `resources`" : "it has " + join(names, ", "));
}

}  // namespace

std::string Holding::items_of(std::string_view resource) const {
  std::vector<std::string_view> names;
  for (const std::vector<ResourceItem>* some : {&items, &inherited}) {
    for (const ResourceItem& item : *some) {
      if (item.resource == resource) names.push_back(item.name);
    }
  }
  return join(names, ",");
}

Result<> check_fit(const JobClaim& claim, const PoolSpec& pool, unsigned concurrency) {
  if (claim.slots > concurrency) {
    return fail("a claim of {} slots can never fit in pool '{}', which has {}", claim.slots, pool.name, concurrency);
  }
  TRY(check_memory_fit(claim.memory, pool));
  for (const JobClaim::Use& use : claim.uses) TRY(check_use_fit(use, pool));
  return {};
}

std::string variable_of_resource(std::string_view resource) {
  std::string variable = "BULKHEAD_RESOURCE_";
  for (const char letter : resource) variable += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  return variable;
}

}  // namespace bulkhead
