#pragma once

#include "cli/commands/commands.hpp"

namespace bulkhead::client {

Handler top, timeline, doctor;

}  // namespace bulkhead::client
