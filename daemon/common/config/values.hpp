// Readers for each kind of value. All have the form `Result<T> read_x(const Value&)`, which a table of keys can name.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/bytes.hpp"
#include "common/base/time.hpp"
#include "common/config/spot.hpp"
#include "common/config/yaml.hpp"
#include "common/model/cpu_set.hpp"

namespace bulkhead::config {

// A node, and the way by which it was reached.
struct Value : Spot {
  const Node* node = nullptr;

  [[nodiscard]] bool is(Node::Kind kind) const { return node->kind == kind; }
  [[nodiscard]] Value child(const Node::Child& child) const;
  [[nodiscard]] std::optional<Value> find(std::string_view name) const;

  // Those of a list. Any other value stands for a list of itself.
  [[nodiscard]] std::vector<Value> items() const;

  // Whether it is one of `words`, which are in lower case and apart by spaces.
  [[nodiscard]] bool says(std::string_view words) const;

  // Says what was found, and that it must be `allowed`.
  [[nodiscard]] Failure expected(std::string_view allowed) const;
};

// That it is a map of no more than `most` of the `things`.
Result<> check_map(const Value& value, std::string_view things, std::size_t most, std::string_view example);

Result<std::string> read_text(const Value& value, std::string_view allowed);
Result<bool> read_flag(const Value& value);
Result<std::uint64_t> read_number(const Value& value, std::uint64_t least, std::uint64_t most);
Result<unsigned> read_percentage(const Value& value, unsigned most);
Result<Duration> read_duration(const Value& value);
Result<Duration> read_period(const Value& value);  // A duration above zero.
Result<std::uint64_t> read_size(const Value& value, std::uint64_t least);
Result<std::string> read_path(const Value& value);
Result<Words> read_command(const Value& value);
Result<CpuSet> read_cpus(const Value& value);

// The position of the value among `choices`.
Result<std::size_t> read_choice(const Value& value, std::span<const std::string_view> choices);

template <unsigned Least, unsigned Most>
Result<unsigned> read_count(const Value& value) {
  return static_cast<unsigned>(TRY(read_number(value, Least, Most)));
}

// Lets `none` take the place of what `Read` reads.
template <auto Read>
auto or_none(const Value& value) -> Result<std::optional<typename decltype(Read(value))::value_type>> {
  if (value.says("none infinity")) return std::nullopt;
  if (value.is(Node::Kind::null)) return value.refuse("has no value; give one, or write none");
  return TRY(Read(value));
}

}  // namespace bulkhead::config
