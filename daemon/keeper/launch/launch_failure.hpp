#pragma once

#include <string>

#include "common/model/outcome.hpp"
#include "keeper/spawner/plan.hpp"

namespace bulkhead::isolation {

// What a job asked for, as far as a message may have to name it.
struct LaunchNames {
  std::string program;
  std::string folder;
  std::string output_file;
};

// The ending of a job whose child gave up.
Ending explain_failure(const spawner::Report& report, const LaunchNames& names);

}  // namespace bulkhead::isolation
