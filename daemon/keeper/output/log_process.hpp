// A job's log, written by a process in the job's pool.
//
// The kernel charges a write to the writer's cgroup, and no thread of the keeper can be in another than the rest. The
// process costs a fork, so only pools with a limit on writing get one.
#pragma once

#include "common/model/pool_spec.hpp"

namespace bulkhead::keeper {

bool needs_log_process(const Limits& limits);

// It runs the installed keeper, which may be of a later release. So these options are for good.
Result<Words> log_process_command(const std::string& folder, std::uint64_t limit);

// That of the keeper's own user, who owns the logs.
ExecContext log_process_context();

// Copies stdin to the log.
Result<> be_log_process(const std::string& folder, std::uint64_t limit);

}  // namespace bulkhead::keeper
