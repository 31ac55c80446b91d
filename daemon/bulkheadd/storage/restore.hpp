// Reads an earlier daemon's jobs, at the start and on the loop's own thread.
#pragma once

#include <set>

#include "bulkheadd/dispatch/inbox.hpp"
#include "bulkheadd/storage/async_store.hpp"

namespace bulkhead::server {

using KeptJobs = std::map<JobId, lifecycle::KeptJob>;

std::set<std::string> pools_with_jobs(AsyncStore& store, const KeptJobs& kept);

// Their pools must exist. Returns the highest id that is known to have been used.
JobId restore_jobs(AsyncStore& store, KeptJobs kept, Inbox& inbox);

}  // namespace bulkhead::server
