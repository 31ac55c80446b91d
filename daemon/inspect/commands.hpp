#pragma once

#include "client/commands.hpp"

namespace bulkhead::client {

Handler top, timeline, doctor;

}  // namespace bulkhead::client
