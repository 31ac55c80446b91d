#pragma once

#include <set>

#include "common/config/values.hpp"
#include "common/model/pool_spec.hpp"

namespace bulkhead::config {

struct Borrowing {
  Spot spot;
  std::set<std::string> lenders;  // Empty for `all`.
};

// A pool as the file gives it. Its `limits.cpus` are empty unless it has the key `cpus`.
struct PoolDraft : PoolSpec {
  std::optional<unsigned> cpu_count;
  std::optional<unsigned> stated_concurrency;
  std::optional<Borrowing> borrowing;

  // For the errors that only placement can find.
  Spot cpus_spot;  // `cpus` or `cpu_count`, or else the pool's name.
  Spot worker_min_spot;

  [[nodiscard]] bool shared() const { return !cpu_count && limits.cpus.empty(); }
};

Result<std::vector<PoolDraft>> read_pools(const Value& value);

}  // namespace bulkhead::config
