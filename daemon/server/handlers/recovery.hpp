// Taking over from an earlier daemon. Both functions read the store on this thread, so they are for the start only.
#pragma once

#include "server/handlers/detached.hpp"
#include "server/handlers/orphans.hpp"

namespace bulkhead::server {

// The pools that have jobs to finish, whether or not the configuration still has them.
std::set<std::string> pools_with_jobs(AsyncStore& archive, const keeper::Welcome& welcome);

// Puts every job of the store and of the keeper back as it was last known. Engine::reconcile then brings those that
// had been started up to date.
void restore_jobs(Engine& engine, const keeper::Welcome& welcome, Detached& detached, Orphans& orphans);

}  // namespace bulkhead::server
