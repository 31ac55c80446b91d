#pragma once

#include "cli/batch/batch_plan.hpp"

namespace bulkhead::client {

// Prints the commands that a batch would run, and returns its exit status. It needs no daemon and changes no job log.
Result<int> dry_run(const BatchPlan& plan);

}  // namespace bulkhead::client
