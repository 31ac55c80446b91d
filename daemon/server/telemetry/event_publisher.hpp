#pragma once

#include "protocol/api.hpp"
#include "server/telemetry/hook.hpp"
#include "server/telemetry/views.hpp"
#include "systemd/log.hpp"

namespace bulkhead::server {

// Tells the world what happens: the log, readers of Events, the alert hook, and systemd's status line.
class EventPublisher : public Observer {
 public:
  EventPublisher(Engine& engine, Users& users);

  void subscribe(const RpcCallPtr& call);
  void pool_changed(const std::string& pool, const std::string& message);

  // Raises or clears the alert about the store.
  void store_changed();

  [[nodiscard]] std::vector<Alert> alerts() const;
  [[nodiscard]] std::string status_line() const;

  void job_queued(const Job& job) override;
  void job_started(const Job& job) override;
  void job_finished(const Job& job) override;
  void happened(const policy::Effect& effect) override;

 private:
  void raise(const Alert& alert);
  void clear(const policy::AlertCleared& cleared);
  void publish_job(api::EventKind kind, const Job& job);
  void publish(api::Events::Out event, const std::function<void(api::Events::Out&, const Caller&)>& add_view = nullptr);
  void update_status_soon();
  void save_alerts_soon();

  Engine& engine_;
  Hook hook_;
  std::vector<RpcCallPtr> subscribers_;
  std::optional<Alert> store_alert_;
  bool saving_alerts_ = false;
  sd::Throttle job_lines_{"jobs", 1000, 10s};
  event::Timer status_timer_;
};

}  // namespace bulkhead::server
