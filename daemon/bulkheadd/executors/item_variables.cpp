#include "bulkheadd/executors/item_variables.hpp"

#include <set>

#include "common/base/payload.hpp"
#include "common/base/text.hpp"

namespace bulkhead::server {
namespace {

constexpr std::string_view kListOfVariables = "BULKHEAD_CLAIM_VARIABLES";

std::optional<std::string_view> value_in(const Words& env, std::string_view name) {
  const std::string_view all = env.joined;
  const std::string key = text("{}=", name);
  std::size_t start = 0;
  if (!all.starts_with(key)) {
    start = all.find('\0' + key);
    if (start == std::string_view::npos) return std::nullopt;
    ++start;
  }
  const std::string_view rest = all.substr(start + key.size());
  return rest.substr(0, rest.find('\0'));
}

// In the order of `chosen`, and each once.
std::string items_among(std::string_view chosen, std::string_view items) {
  const std::vector<std::string_view> all = split(items, ',');
  std::set<std::string_view> left(all.begin(), all.end());
  std::vector<std::string_view> kept;
  for (const std::string_view one : split(chosen, ',')) {
    if (left.erase(one) > 0) kept.push_back(one);
  }
  return join(kept, ",");
}

void empty_variables(Words& env, const std::set<std::string_view>& names) {
  Words kept;
  kept.joined.reserve(env.joined.size());
  for (const std::string_view entry : env.split()) {
    const std::string_view name = entry.substr(0, entry.find('='));
    if (name != kListOfVariables) kept.add(names.contains(name) ? entry.substr(0, name.size() + 1) : entry);
  }
  env = std::move(kept);
}

}  // namespace

ItemVariables::ItemVariables(const policy::Job& job) {
  const Holding& holding = job.progress->holding;
  const auto set = [&](const std::string& variable, const std::string& resource) {
    Value& value = values_[variable];
    if (!value.items.empty()) return;
    value = {holding.items_of(resource), std::ranges::count(holding.inherited, resource, &ResourceItem::resource) > 0};
  };
  for (const JobClaim::Use& use : job.claim().uses) set(variable_of_resource(use.resource), use.resource);
  for (const ResourceItem& item : holding.inherited) set(variable_of_resource(item.resource), item.resource);
  // A job that has none of a resource is told so too, or it would take any item for its own. So is the fallback of a
  // child, which holds nothing, for the items of the jobs above it.
  for (const policy::Job* level = &job; level != nullptr && level->pool != nullptr; level = parent_of(*level)) {
    const std::vector<ResourceItem>& held = level->progress->holding.items;
    for (const ResourceSpec& resource : level->pool->spec().resources) {
      const bool concerns_job = level == &job || std::ranges::count(held, resource.name, &ResourceItem::resource) > 0;
      if (concerns_job && !resource.env.empty()) set(resource.env, resource.name);
    }
  }
}

void ItemVariables::add_to(Words& own, const Words& callers_env) const {
  std::vector<std::string_view> listed;
  for (const auto& [name, value] : values_) {
    // A parent may hand each of its children a part of its items, or none.
    const auto chosen = value.is_inherited ? value_in(callers_env, name) : std::nullopt;
    own.add(text("{}={}", name, chosen ? items_among(*chosen, value.items) : value.items));
    if (!value.items.empty() && !is_own_variable(name + '=')) listed.push_back(name);
  }
  if (!listed.empty()) own.add(text("{}={}", kListOfVariables, join(listed, ",")));
}

void ItemVariables::empty_in(Words& env) const {
  std::set<std::string_view> names;
  for (const auto& [name, value] : values_) {
    if (!value.items.empty()) names.insert(name);
  }
  if (!names.empty()) empty_variables(env, names);
}

void empty_listed_item_variables(Words& env) {
  const auto list = value_in(env, kListOfVariables);
  if (!list) return;
  const std::vector<std::string_view> names = split(*list, ',');
  empty_variables(env, {names.begin(), names.end()});
}

Words only_item_variables(const Words& env, const policy::Pools& pools) {
  std::set<std::string, std::less<>> names;
  for (const auto& [name, pool] : pools) {
    for (const ResourceSpec& resource : pool.spec().resources) {
      names.insert(variable_of_resource(resource.name));
      if (!resource.env.empty()) names.insert(resource.env);
    }
  }
  Words kept;
  if (names.empty()) return kept;
  for (const std::string_view entry : env.split()) {
    if (names.contains(entry.substr(0, entry.find('=')))) kept.add(entry);
  }
  return kept;
}

bool sets_an_item_variable(const Words& env, const policy::Pools& pools) {
  const bool is_worth_a_search = env.joined.size() <= kMostBytesOnALoop;
  std::set<std::string_view> names;
  for (const auto& [name, pool] : pools) {
    for (const ResourceSpec& resource : pool.spec().resources) {
      if (!resource.env.empty()) names.insert(resource.env);
    }
  }
  return std::ranges::any_of(
      names, [&](std::string_view name) { return !is_worth_a_search || !value_in(env, name).value_or("").empty(); });
}

}  // namespace bulkhead::server
