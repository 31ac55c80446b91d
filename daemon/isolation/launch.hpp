// Making a job's first process.
#pragma once

#include <sys/types.h>

#include <array>

#include "isolation/slot.hpp"
#include "model/process.hpp"

namespace bulkhead::isolation {

BULKHEAD_ENUM(Stage, cgroup, session, affinity, limits, user, folder, output, stdio, exec, copy)

// What a child tells its parent: why it gave up, or with no error that it is about to exec. End of file alone would
// not prove that.
struct LaunchReport {
  pid_t pid = 0;
  int error = 0;
  Stage stage = Stage::exec;
};

struct LaunchOrder {
  const Site& site;
  const Slot& slot;
  const Words& argv;  // Empty for a scribe, which copies its stdin to the end of `output_file` and execs nothing.
  const Surroundings& surroundings;
  std::array<int, 3> stdio;
  int folder = -1;                    // Else `surroundings.cwd`.
  const char* output_file = nullptr;  // It is created or emptied first, with the user's rights.
};

class Launcher {
 public:
  // The calling process must have no handler for any signal, and ignore none.
  static Result<Launcher> create();

  // Never waits for the child, which may be slow to get a CPU in its pool.
  [[nodiscard]] Result<pid_t> launch(const LaunchOrder& order) const;

  // What children have reported since the last call.
  [[nodiscard]] std::vector<LaunchReport> reports() const;

  // What a child would inherit unless the launch changes it.
  struct Inheritance {
    Identity identity;
    int nice = 0;
    std::vector<ResourceLimit> limits;
    bool oom_protected = false;
  };

 private:
  os::Pipe reports_;
  Inheritance inheritance_;
};

// The ending of a job whose child gave up. `program`, `folder` and `output` are what the job asked for.
Ending explain_failure(const LaunchReport& report, std::string_view program, std::string_view folder,
                       std::string_view output);

}  // namespace bulkhead::isolation
