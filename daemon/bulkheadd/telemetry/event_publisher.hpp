#pragma once

#include "bulkheadd/telemetry/views.hpp"
#include "common/protocol/api.hpp"
#include "common/systemd/log.hpp"
#include "core/lifecycle/effects.hpp"

namespace bulkhead::server {

// Tells the log and the readers of Events what happens.
class EventPublisher {
 public:
  using AddView = std::function<void(api::Events::Out&, const wording::Reader&)>;

  void subscribe(const RpcCallPtr& call);
  void take(const lifecycle::Notice& notice);
  void pool_changed(const std::string& pool, const std::string& message);

  // `add_view` completes the event for each reader.
  void publish(api::Events::Out event, const AddView& add_view = nullptr);

 private:
  void publish_job(api::EventKind kind, const lifecycle::Job& job);
  void job_finished(const FinishedJob& job);

  std::vector<RpcCallPtr> subscribers_;
  sd::Throttle job_lines_{"jobs", 1000, 10s};
};

}  // namespace bulkhead::server
