// The methods that look at jobs and alerts.
#pragma once

#include "server/watch/herald.hpp"

namespace bulkhead::server {

void show(Engine& engine, const CallPtr& call, const api::Show::In& request);
void list(Engine& engine, const CallPtr& call, const api::List::In& request);
void why(Engine& engine, const CallPtr& call, const api::Why::In& request);
void oldest_holders(const Engine& engine, const CallPtr& call);
void active_alerts(const Engine& engine, const Herald& herald, const CallPtr& call);
void alert_history(const Engine& engine, const Herald& herald, const CallPtr& call,
                   const api::AlertHistory::In& request);

}  // namespace bulkhead::server
