// A map is read through a table with one row for each key: {"queue", into<read_queue, &PoolSpec::queue>}.
#pragma once

#include <algorithm>
#include <array>

#include "common/config/values.hpp"

namespace bulkhead::config {

template <class T>
struct Key {
  std::string_view name;
  Result<> (*read)(const Value&, T&);
};

// Stores what `Read` reads in the member of `target` that `Path` leads to.
template <auto Read, auto... Path, class T>
Result<> into(const Value& value, T& target) {
  (target.*....*Path) = TRY(Read(value));
  return {};
}

template <class T, std::size_t Count>
constexpr std::array<std::string_view, Count> names_in(const std::array<Key<T>, Count>& keys) {
  std::array<std::string_view, Count> names;
  std::ranges::transform(keys, names.begin(), &Key<T>::name);
  return names;
}

Failure not_a_map(const Value& value, std::span<const std::string_view> known);
Failure unknown_key(const Value& value, std::string_view name, std::span<const std::string_view> known);

// A key that is left out keeps the default of its member.
template <class T, std::size_t Count>
Result<T> read_keys(const Value& map, const std::array<Key<T>, Count>& keys) {
  if (!map.is(Node::Kind::map)) return not_a_map(map, names_in(keys));
  T target{};
  for (const Node::Child& child : map.node->children) {
    const auto key = std::ranges::find(keys, child.key, &Key<T>::name);
    if (key == keys.end()) return unknown_key(map.child(child), child.key, names_in(keys));
    TRY(key->read(map.child(child), target));
  }
  return target;
}

}  // namespace bulkhead::config
