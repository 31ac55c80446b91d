// Reading the packed format where what is unknown must not be skipped.
#pragma once

#include <algorithm>

#include "common/base/packed.hpp"
#include "common/base/result.hpp"
#include "common/base/text.hpp"

namespace bulkhead::packed {

// The first field or enumerator in `in` that a T does not have, as in "layout.limits.net_max".
template <class T>
std::optional<std::string> find_unknown(std::string_view in) {
  if constexpr (kIsOptional<T>) {
    return find_unknown<typename T::value_type>(in);
  } else if constexpr (kIsVector<T>) {
    while (const auto block = take_block(in)) {
      if (auto unknown = find_unknown<typename T::value_type>(*block)) return unknown;
    }
  } else if constexpr (NamedEnum<T>) {
    if (!from_name<T>(in)) return std::string(in);
  } else if constexpr (Record<T>) {
    const T shape{};
    while (const auto entry = take_entry(in)) {
      if (std::ranges::find(T::kFieldNames, entry->first) == T::kFieldNames.end()) return std::string(entry->first);
      std::optional<std::string> unknown;
      for_each_field(shape, [&]<class Member>(std::string_view name, const Member&) {
        if (name == entry->first) unknown = find_unknown<Member>(entry->second);
      });
      if (unknown) return text("{}.{}", entry->first, *unknown);
    }
  }
  return std::nullopt;
}

template <Record T>
Result<T> unpack_strictly(std::string_view in) {
  if (const auto unknown = find_unknown<T>(in)) return fail("it does not know {}", in_quotes(*unknown));
  T record{};
  if (!read(in, record)) return fail("the bytes are malformed");
  return record;
}

}  // namespace bulkhead::packed
