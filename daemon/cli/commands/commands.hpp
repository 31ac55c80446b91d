// Each command returns its exit status.
#pragma once

#include "cli/client/invocation.hpp"

namespace bulkhead::client {

using Handler = Result<int>(const Invocation&);

Handler call;                                                    // call.cpp
Handler submit, rerun;                                           // submit.cpp
Handler wait, logs, cancel, priority;                            // jobs.cpp
Handler show, list, why;                                         // job_reports.cpp
Handler status, alerts, events;                                  // pool_reports.cpp
Handler pause, resume, drain, degrade, resize, restart, reload;  // control.cpp

// For a name that `dispatch` has accepted.
Handler* handler_of(std::string_view command);

// Runs the command that the words name. `others` serves those of bulkhead-inspect, and those for a cluster.
int dispatch(std::span<char*> words, const std::function<Result<int>(const Invocation&)>& others);

}  // namespace bulkhead::client
