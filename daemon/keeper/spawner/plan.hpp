// How the keeper has a process made.
//
// A fork costs in proportion to its parent's memory and descriptors, and leaves the child a copy of both. So the keeper
// has tiny programs fork for it, with CLONE_PARENT: the child is the keeper's own. Each spawner serves one pool, and
// moves to that pool's CPUs and v1 groups, which its children then need not join. It lends the child its memory until
// exec, as vfork does, so a child that blocks holds up that one spawner.
//
// The keeper holds the spawner's program open from its own start, so these layouts may change between releases.
// Report may not: a child that was made before an upgrade writes it to the keeper after the upgrade.
#pragma once

#include <sched.h>
#include <sys/resource.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

namespace bulkhead::spawner {

// The spawner's descriptors. A request is a plan, and its answer is an int: 0 or an errno.
constexpr int kRequests = 0;
constexpr int kReports = 3;
constexpr int kBoard = 4;

// A file that keeper and spawner both map, so that a launch need not wake the keeper.
struct Board {
  // The kernel writes it before the child runs, so the keeper knows its child even if the spawner stops or dies.
  std::atomic<pid_t> last_child;
  std::atomic<unsigned> requests_done;
};

// The descriptors that come with a plan, in this order. The first three always do.
enum Passed : unsigned {
  kStdin,
  kStdout,
  kStderr,
  kFolder,
  kLongText,
  kWords,
  kLeaf,  // The v2 cgroup. Those that follow are `tasks` files of v1.
  kMemoryTasks,
  kPidsTasks,
  kCpusetTasks,
  kCpuTasks,
  kMostPassed
};

// The text follows the plan, unless it is longer than this and comes in a memory file.
constexpr std::size_t kLongestInlineText = 32768;

// Its text is the groups, then the folder, the output file, the arguments and the environment, each with a NUL.
// The last two come from the file kWords instead, if that is passed.
struct Plan {
  struct Limit {
    int resource = 0;
    rlimit value{};
  };

  unsigned passed = 0;        // A bit for each kind of descriptor.
  bool wants_answer = false;  // Even if there is no error.
  std::size_t text_size = 0;
  std::size_t words_size = 0;
  std::size_t group_count = 0;
  std::size_t argument_count = 0;  // None makes a file writer, which copies its stdin to the end of the output file.
  std::size_t variable_count = 0;

  std::array<cpu_set_t, 8> cpus{};
  bool has_cpuset = false;
  std::array<Limit, RLIM_NLIMITS> limits{};
  std::size_t limit_count = 0;
  std::uint64_t ignored_signals = 0;
  mode_t umask = 0;
  int nice = 0;
  std::optional<int> policy;  // Each of these three is absent where the child has it already.
  std::optional<int> io_priority;
  std::optional<int> oom_score;
  bool keep_earlier_output = false;
  bool append_output = false;
  bool setuid = false;
  bool inherits_locked_keyring = false;
  bool change_user = false;
  uid_t uid = 0;
  gid_t gid = 0;
};

enum class Stage {
  plan,
  cgroup,
  session,
  affinity,
  limits,
  keyring,
  user,
  folder,
  earlier_output,
  output,
  stdio,
  exec,
  copy
};

// Why a program did not run, where errno would mislead.
enum class Obstacle { unknown, no_interpreter, no_loader, a_folder, not_executable, noexec_mount };

// What a child tells the keeper: why it gave up, or with no error that it is about to exec. End of file alone would not
// prove that.
struct Report {
  pid_t pid = 0;
  int error = 0;
  Stage stage = Stage::exec;
  Obstacle obstacle = Obstacle::unknown;
  std::array<char, 112> interpreter{};  // From the program's #! line, ended by a NUL.
};

static_assert(sizeof(Report) == 128 && static_cast<int>(Stage::copy) == 12, "enumerators may only be appended");

}  // namespace bulkhead::spawner
