#pragma once

#include "cluster/bridge/settings.hpp"

namespace bulkhead::bridge {

// Serves the cluster until SIGTERM or SIGINT. Its threads go on after it has returned, so the process must then end.
Result<> serve(Settings settings);

}  // namespace bulkhead::bridge
