// The daemon's configuration, in types that cannot be invalid.
#pragma once

#include "common/model/pool_spec.hpp"

namespace bulkhead {

// How much is kept of finished jobs.
struct HistorySpec {
  Duration age = std::chrono::days(7);
  std::uint64_t jobs = 100'000;  // Of detached jobs, and as many again of the others.
  std::uint64_t size = std::uint64_t{1} << 30U;
  std::uint64_t job_output = std::uint64_t{12} << 20U;

  bool operator==(const HistorySpec&) const = default;
};

struct MetricsSpec {
  std::optional<std::string> address = "127.0.0.1:9832";  // Absent: off.
  bool must_bind = false;                                 // It was set, not left at the default.

  bool operator==(const MetricsSpec&) const = default;
};

// All but the pools, so all that can be known without looking at the machine.
struct Settings {
  std::optional<std::string> socket;
  std::optional<std::string> state_dir;
  MetricsSpec metrics;
  bool isolation_required = true;
  bool reserve_cpus = false;
  std::optional<std::string> default_pool;  // Filled in for a lone pool.
  Words on_alert;
  HistorySpec history;
};

struct Config {
  Settings settings;
  std::vector<PoolSpec> pools;
  CpuSet spare_cpus;  // Those that no pool has to itself. May be empty.
};

}  // namespace bulkhead
