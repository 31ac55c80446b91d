#pragma once

#include <algorithm>
#include <chrono>

namespace bulkhead {

using namespace std::chrono_literals;

using Duration = std::chrono::microseconds;

// CLOCK_MONOTONIC, which all processes of one boot share. Every deadline is an Instant, so setting the date moves none.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

// For people and for history.
using WallTime = std::chrono::time_point<std::chrono::system_clock, Duration>;

constexpr Instant kNever = Instant::max();

inline Instant clock_now() { return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now()); }
inline WallTime wall_now() { return std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now()); }
inline WallTime wall_time_of(Instant instant) { return wall_now() - (clock_now() - instant); }
inline Instant past_instant_of(WallTime time) { return clock_now() - std::max(wall_now() - time, 0us); }

constexpr double in_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace bulkhead
