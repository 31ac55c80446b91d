#pragma once

#include "cli/client/invocation.hpp"

namespace bulkhead::client {

// The command `batch`. It returns the exit status.
Result<int> batch(const Invocation& invocation);

}  // namespace bulkhead::client
