// The methods that look at jobs and alerts.
#pragma once

#include "server/telemetry/event_publisher.hpp"

namespace bulkhead::server {

void show(Engine& engine, const RpcCallPtr& call, const api::Show::In& request);
void list(Engine& engine, const RpcCallPtr& call, const api::List::In& request);
void why(Engine& engine, const RpcCallPtr& call, const api::Why::In& request);
void oldest_holders(const Engine& engine, const RpcCallPtr& call);
void active_alerts(const Engine& engine, const EventPublisher& publisher, const RpcCallPtr& call);
void alert_history(const Engine& engine, const EventPublisher& publisher, const RpcCallPtr& call,
                   const api::AlertHistory::In& request);

}  // namespace bulkhead::server
