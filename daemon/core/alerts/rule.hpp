// An alert is a rule: when it is active, and what it then says. Each has a file, and a row in board.cpp.
#pragma once

#include "common/model/alert.hpp"
#include "core/policy/episode.hpp"
#include "core/policy/pools.hpp"

namespace bulkhead::alerts {

// What has been seen of a pool, besides its present counts.
struct Evidence {
  policy::Episode overflowing;  // Its moments are rejections for a full queue, and expiries.
  std::uint64_t expiries = 0;
  policy::Episode stalling;
  EnumMap<AlertKind, std::optional<Finding>> findings{};
};

struct Subject {
  const policy::Pools& pools;
  const policy::Pool& pool;
  const Evidence& evidence;
  AlertKind kind = AlertKind::starvation;
  bool is_raised = false;
  Instant now;
};

struct Verdict {
  bool is_active = false;
  Instant review_at = kNever;  // When it may change with no event.
};

struct Description {
  Finding finding;
  const policy::Wait* victim = nullptr;  // Its own items are not named among the holders.
};

struct Rule {
  Verdict (*judge)(const Subject&);
  Description (*describe)(const Subject&);  // Only while it is active.
};

extern const Rule kStarvation;
extern const Rule kContention;
extern const Rule kPressure;
extern const Rule kSaturation;
extern const Rule kOpenCircuit;

// Raised at `alert_after` and cleared below half of it, so that a wait that hovers there does not flap.
inline Verdict judge_wait(const Subject& subject, Instant since) {
  const Duration patience = subject.pool.spec().alert_after;
  if (subject.now - since >= (subject.is_raised ? patience / 2 : patience)) return {true};
  return {false, since + patience};
}

inline Verdict judge_episode(const Subject& subject, const policy::Episode& episode) {
  if (!episode.has_lasted(subject.pool.spec().alert_after, subject.now)) return {};
  return {true, episode.end()};
}

}  // namespace bulkhead::alerts
