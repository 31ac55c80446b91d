#include "common/config/resources.hpp"

#include <map>

#include "common/base/text.hpp"
#include "common/config/keys.hpp"
#include "common/model/claim.hpp"

namespace bulkhead::config {
namespace {

constexpr std::size_t kLongestWord = 100;
constexpr std::size_t kMostItems = 256;

// It can be part of a variable's name.
bool is_word(std::string_view name, std::string_view further_letters) {
  const auto is_allowed = [&](unsigned char letter) {
    return std::isalnum(letter) != 0 || further_letters.find(static_cast<char>(letter)) != std::string::npos;
  };
  return !name.empty() && name.size() <= kLongestWord && std::ranges::all_of(name, is_allowed) &&
         std::isdigit(name.front()) == 0;
}

Result<std::vector<std::string>> read_items(const Value& value) {
  // `items: 4` may mean four of them, or the one that is called 4.
  if (!value.is(Node::Kind::list)) return value.expected("a list that names each item, such as [0, 1]");
  const std::size_t count = value.node->children.size();
  if (count == 0 || count > kMostItems) return value.refuse("has {} items; 1 to {} are allowed", count, kMostItems);
  std::vector<std::string> items;
  for (const Value& item : value.items()) {
    std::string name = TRY(read_text(item, "the name of an item"));
    if (name.empty() || name.size() > kLongestWord || name.find(',') != std::string::npos || printable(name) != name) {
      return item.refuse("an item's name is 1 to {} printable bytes without a comma", kLongestWord);
    }
    if (std::ranges::count(items, name) > 0) return item.refuse("the item {} is listed twice", in_quotes(name));
    items.push_back(std::move(name));
  }
  return items;
}

Result<std::string> read_variable(const Value& value) {
  constexpr std::string_view kAllowed = "the name of a variable, such as CUDA_VISIBLE_DEVICES";
  std::string name = TRY(read_text(value, kAllowed));
  if (!is_word(name, "_")) return value.expected(kAllowed);
  if (name.starts_with("BULKHEAD_")) return value.refuse("variables that begin with BULKHEAD_ are bulkhead's own");
  return name;
}

constexpr auto kResourceKeys = std::to_array<Key<ResourceSpec>>({
    {"items", into<read_items, &ResourceSpec::items>},
    {"env", into<read_variable, &ResourceSpec::env>},
});

Result<ResourceSpec> read_resource(const Value& value, const std::string& name) {
  if (!is_word(name, "_-")) {
    return value.refuse("a resource's name is 1 to {} letters, digits, '_' or '-', and does not start with a digit",
                        kLongestWord);
  }
  ResourceSpec resource = TRY(read_keys(value, kResourceKeys));
  if (resource.items.empty()) return value.refuse("needs items, as in items: [0, 1]");
  resource.name = name;
  return resource;
}

}  // namespace

Result<std::vector<ResourceSpec>> read_resources(const Value& value) {
  std::vector<ResourceSpec> resources;
  if (value.says("none")) return resources;
  TRY(check_map(value, "resources", kMostResources, "gpu: {items: [0, 1]}"));
  std::map<std::string, std::string> by_variable;
  for (const Node::Child& child : value.node->children) {
    const ResourceSpec& resource = resources.emplace_back(TRY(read_resource(value.child(child), child.key)));
    for (const std::string& variable : {variable_of_resource(resource.name), resource.env}) {
      const auto [other, is_new] = by_variable.emplace(variable, resource.name);
      if (is_new || variable.empty()) continue;
      return value.child(child).refuse("{} would set the variable {} too", other->second, variable);
    }
  }
  return resources;
}

Result<> check_items_are_unshared(const std::vector<PoolDraft>& pools, const Value& value) {
  std::map<ResourceItem, std::string> owners;
  for (const PoolDraft& pool : pools) {
    for (const ResourceSpec& resource : pool.resources) {
      for (const std::string& item : resource.items) {
        const auto [owner, is_new] = owners.emplace(ResourceItem{resource.name, item}, pool.name);
        if (is_new) continue;
        return value.find(pool.name)
            ->find("resources")
            ->refuse(
                "pool '{}' has the item {} of {} too; give each item to one pool, or the resources different names",
                owner->second, in_quotes(item), resource.name);
      }
    }
  }
  return {};
}

}  // namespace bulkhead::config
