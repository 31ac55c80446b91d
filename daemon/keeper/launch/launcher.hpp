// Making a job's first process.
#pragma once

#include <sys/types.h>

#include <array>

#include "keeper/cgroups/job_cgroup.hpp"
#include "keeper/launch/spawner.hpp"
#include "model/process.hpp"

namespace bulkhead::isolation {

struct SpawnSpec {
  const PoolCgroup& site;
  const JobCgroup& slot;
  const Words& argv;  // Empty for a scribe, which copies its stdin to the end of `output_file` and execs nothing.
  const ExecContext& surroundings;
  std::array<int, 3> stdio;
  int folder = -1;                    // Else `surroundings.cwd`.
  std::string_view output_file = {};  // It is created or emptied first, with the user's rights.
  bool keep_earlier_output = false;   // It is renamed before that.
};

class Launcher {
 public:
  explicit Launcher(Spawner spawner);

  Result<pid_t> launch(const SpawnSpec& order);
  Spawner& spawner() { return spawner_; }

  // What a child would inherit unless the launch changes it.
  struct Inheritance {
    Identity identity;
    int nice = 0;
    std::vector<ResourceLimit> limits;
    Deference deference;
  };

 private:
  [[nodiscard]] spawner::Plan plan_for(const SpawnSpec& order) const;

  Spawner spawner_;
  Inheritance inheritance_;
};

}  // namespace bulkhead::isolation
