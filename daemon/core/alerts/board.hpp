#pragma once

#include <map>
#include <variant>

#include "core/alerts/rule.hpp"

namespace bulkhead::alerts {

struct Cleared {
  AlertKind kind = AlertKind::starvation;
  std::string pool;
  Instant since;
};

using Change = std::variant<Alert, Cleared>;

// The alerts that are active. Like the scheduler, whose pools it reads, it has no I/O and no clock.
class Board {
 public:
  explicit Board(const policy::Pools& pools) : pools_(pools) {}

  void note_rejection(const Rejected& rejected, Instant now);
  void note_end(const FinishedJob& job, Instant now);
  void note_rates(const policy::Pool& pool, Instant taken);

  // Sets or withdraws the cause of an alert that the counts do not show. The pool "" stands for the whole daemon.
  void report(const std::string& pool, AlertKind kind, std::optional<Finding> finding, Instant now);

  // Raises and clears the pool's alerts. These return when to review again if nothing happens.
  Instant review(const policy::Pool& pool, Instant now);
  Instant review_all(Instant now);

  void forget(const std::string& pool);

  // What has been raised and cleared since the last call.
  std::vector<Change> take_changes() { return std::exchange(changes_, {}); }

  [[nodiscard]] std::vector<Alert> active(Instant now) const;
  [[nodiscard]] std::optional<Instant> raised_at(const std::string& pool, AlertKind kind) const;

 private:
  struct State {
    Evidence evidence;
    EnumMap<AlertKind, std::optional<Instant>> raised{};
  };

  void note_overflow(const std::string& name, unsigned expiries, Instant now);
  void clear(const std::string& pool, State& state, AlertKind kind);

  const policy::Pools& pools_;
  std::map<std::string, State> states_;
  std::vector<Change> changes_;
};

}  // namespace bulkhead::alerts
