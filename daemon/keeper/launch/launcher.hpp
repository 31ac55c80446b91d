// Making a job's first process.
#pragma once

#include <sys/types.h>

#include <array>

#include "common/model/process.hpp"
#include "keeper/cgroups/job_cgroup.hpp"
#include "keeper/cgroups/keeper_tag.hpp"
#include "keeper/launch/spawner.hpp"

namespace bulkhead::isolation {

// Arguments and environment in a sealed file, which the child maps. Megabytes of them cost the keeper nothing.
struct WordsFile {
  os::SharedFd file;
  std::size_t arguments = 0;
  std::size_t variables = 0;
};

struct SpawnSpec {
  const Words& argv;  // Empty for a file writer, which copies its stdin to the end of `output_file` and execs nothing.
  const ExecContext& context;
  std::array<os::SharedFd, 3> stdio;
  os::SharedFd folder = {};             // Else `context.cwd`.
  std::string_view output_file = {};    // It is created or emptied first, with the user's rights.
  bool keep_earlier_output = false;     // It is renamed before that.
  std::optional<WordsFile> words = {};  // In place of `argv` and `context.env`.
  bool append_output = false;           // The output file is not emptied.
  bool setuid = false;
  bool is_awaited = true;  // Something must follow its start at once.

  // The first argument, for messages.
  [[nodiscard]] std::string program() const;
};

class Launcher {
 public:
  explicit Launcher(KeeperTag tag);

  [[nodiscard]] KeeperTag tag() const { return tag_; }

  // What the spawner needs in order to make the process. It lacks `done`.
  [[nodiscard]] Result<Spawner::Fork> prepare(const SpawnSpec& order, const PoolCgroup& pool_cgroup,
                                              const JobCgroup& slot) const;

  // What a child would inherit unless the launch changes it.
  struct Inheritance {
    Identity identity;
    int nice = 0;
    std::vector<ResourceLimit> limits;
    Deference deference;
    bool has_locked_keyring = false;
  };

 private:
  [[nodiscard]] spawner::Plan plan_for(const SpawnSpec& order, const PoolCgroup& pool_cgroup) const;

  Inheritance inheritance_;
  KeeperTag tag_;
};

}  // namespace bulkhead::isolation
