// After a failed exec, and with the user's rights: what about the program kept it from running.
#pragma once

#include "keeper/spawner/plan.hpp"

namespace bulkhead::spawner {

// `report` has the errno. The program is searched for as execvp did.
void find_obstacle(const char* program, Report& report);

}  // namespace bulkhead::spawner
