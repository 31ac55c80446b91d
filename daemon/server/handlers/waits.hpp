// Waiting for jobs, and cancelling them.
#pragma once

#include "protocol/api.hpp"
#include "server/handlers/engine.hpp"

namespace bulkhead::server {

void wait_for_one(Engine& engine, const RpcCallPtr& call, const api::Wait::In& request);
void wait_for_all(Engine& engine, const RpcCallPtr& call, const api::WaitAll::In& request);
void cancel(Engine& engine, const RpcCallPtr& call, const api::Cancel::In& request);

}  // namespace bulkhead::server
