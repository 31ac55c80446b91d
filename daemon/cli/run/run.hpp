#pragma once

#include "cli/client/invocation.hpp"

namespace bulkhead::client {

// The command `run`. It returns the exit status.
Result<int> run(const Invocation& invocation);

}  // namespace bulkhead::client
