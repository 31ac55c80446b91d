#pragma once

#include "server/handlers/job_spec.hpp"

namespace bulkhead::server {

// A job of the history, in the shape of one that is in memory.
JobPtr job_from_history(FinishedJob finished);

// Finds jobs in memory or in the store, in the order of `ids`. It may answer before it returns.
void look_up(Engine& engine, const std::vector<JobId>& ids, std::function<void(Checked<std::vector<JobPtr>>)> done);

// As `look_up`, but a failure is the call's reply, and so is a job that is another user's.
void look_up_own(Engine& engine, const RpcCallPtr& call, const std::vector<JobId>& ids,
                 std::function<void(std::vector<JobPtr>)> done);

}  // namespace bulkhead::server
