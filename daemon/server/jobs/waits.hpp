// Waiting for jobs, and cancelling them.
#pragma once

#include "server/jobs/engine.hpp"
#include "wire/api.hpp"

namespace bulkhead::server {

void wait_for_one(Engine& engine, const CallPtr& call, const api::Wait::In& request);
void wait_for_all(Engine& engine, const CallPtr& call, const api::WaitAll::In& request);
void cancel(Engine& engine, const CallPtr& call, const api::Cancel::In& request);

}  // namespace bulkhead::server
