// All that one scrape shows, copied so that the HTTP threads share nothing with the loop.
#pragma once

#include <array>
#include <vector>

#include "common/model/alert.hpp"
#include "common/model/cgroup_spec.hpp"

namespace bulkhead::metrics {

struct Histogram {
  static constexpr auto kBounds = std::to_array<double>(
      {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600, 14400});

  std::array<std::uint64_t, kBounds.size() + 1> counts{};
  Duration sum{};

  void observe(Duration duration) {
    ++counts.at(std::ranges::lower_bound(kBounds, in_seconds(duration)) - kBounds.begin());
    sum += duration;
  }
};

// Since the daemon started.
struct Counters {
  EnumMap<Outcome, std::uint64_t> finished{};
  EnumMap<Outcome, std::uint64_t> degraded{};
  EnumMap<Rejection, std::uint64_t> rejected{};
  std::uint64_t retries = 0;
  std::uint64_t calls = 0;
  std::uint64_t circuit_openings = 0;
  std::uint64_t worker_starts = 0;
  double borrowed_cpu_seconds = 0;
  Histogram wait;
  Histogram run;
};

struct ResourceSnapshot {
  std::string name;
  std::size_t items = 0;
  std::size_t held = 0;
};

struct PoolSnapshot {
  std::string name;
  unsigned slots = 0;
  unsigned queue_limit = 0;
  unsigned running = 0;
  unsigned waiting = 0;
  unsigned queued = 0;
  unsigned fallbacks = 0;
  unsigned workers = 0;
  unsigned borrowable_cpus = 0;
  unsigned slots_held = 0;
  std::uint64_t claimed_memory = 0;
  std::vector<ResourceSnapshot> resources;
  Duration oldest_wait{};
  PoolState state = PoolState::active;
  Circuit circuit = Circuit::closed;
  bool shed = false;
  EnumMap<AlertKind, bool> alerts{};
  Counters counters;
  Sample sample;
};

struct Snapshot {
  bool keeper_up = false;
  bool store_up = false;
  Duration daemon_turn{};  // The longest of each loop.
  std::optional<Duration> keeper_turn;
  std::vector<PoolSnapshot> pools;
};

}  // namespace bulkhead::metrics
