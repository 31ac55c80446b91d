#pragma once

#include "bulkheadd/storage/async_store.hpp"
#include "bulkheadd/telemetry/event_publisher.hpp"
#include "bulkheadd/telemetry/hook.hpp"
#include "core/alerts/board.hpp"

namespace bulkhead::server {

// Keeps the board of alerts up to date, and announces its changes: to the log, Events, the hook, the history, and
// systemd's status line.
class AlertMonitor {
 public:
  AlertMonitor(event::Loop& loop, const lifecycle::JobTable& jobs, const policy::Pools& pools, AsyncStore& store,
               EventPublisher& publisher, Hook& hook);

  void take(const lifecycle::Notice& notice);

  // As Board::report.
  void report(const std::string& pool, AlertKind kind, std::optional<Finding> finding);
  void follow_store();

  [[nodiscard]] const alerts::Board& board() const { return board_; }
  [[nodiscard]] std::string status_line() const;

 private:
  void review(const policy::Pool& pool);
  void announce_changes();
  void announce(const Alert& alert);
  void announce(const alerts::Cleared& cleared);
  void save_open_alerts();

  event::Loop& loop_;
  const lifecycle::JobTable& jobs_;
  const policy::Pools& pools_;
  AsyncStore& store_;
  EventPublisher& publisher_;
  Hook& hook_;
  alerts::Board board_{pools_};
  bool will_save_ = false;
  event::Timer review_timer_;
  event::Timer status_timer_;
};

}  // namespace bulkhead::server
