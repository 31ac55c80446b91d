// A job as the next daemon will find it.
#pragma once

#include "common/model/saved_job.hpp"
#include "core/lifecycle/job.hpp"

namespace bulkhead::lifecycle {

PendingJob pending_form(const Job& job, std::uint64_t boot);
Note note_on(const Job& job);
SavedLease saved_lease(const Job& job);

}  // namespace bulkhead::lifecycle
