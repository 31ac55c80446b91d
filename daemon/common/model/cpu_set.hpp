#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/fields.hpp"
#include "common/base/result.hpp"

namespace bulkhead {

// CPUs by the kernel's numbers.
class CpuSet {
 public:
  static constexpr unsigned kLimit = 8192;  // The most that Linux can be built for.

  CpuSet() = default;
  explicit CpuSet(std::vector<unsigned> numbers);

  // The kernel's list format, "0-3,8". An empty list is an empty set.
  static Result<CpuSet> parse(std::string_view list);
  [[nodiscard]] std::string to_string() const;

  [[nodiscard]] const std::vector<unsigned>& numbers() const { return cpus; }
  [[nodiscard]] unsigned size() const { return static_cast<unsigned>(cpus.size()); }
  [[nodiscard]] bool empty() const { return cpus.empty(); }

  CpuSet operator|(const CpuSet& other) const;
  CpuSet operator&(const CpuSet& other) const;
  CpuSet operator-(const CpuSet& other) const;
  bool operator==(const CpuSet&) const = default;

 private:
  std::vector<unsigned> cpus;  // NOLINT(readability-identifier-naming): its name is part of the packed format.

 public:
  BULKHEAD_FIELDS(cpus)
};

}  // namespace bulkhead
