#include "keeper/launch/process_tree.hpp"

#include <sys/wait.h>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace bulkhead::keeper {
namespace {

constexpr std::size_t kMostNeighboursRead = 64;  // Each takes two files, on the loop.

}  // namespace

Ending ending_for(int wait_status) {
  return WIFSIGNALED(wait_status) ? Ending::signalled(WTERMSIG(wait_status)) : Ending::exited(WEXITSTATUS(wait_status));
}

std::optional<Ending> ProcessTree::ending() const {
  const Ending own = ending_for(*wait_status);
  const bool killed = own.signal == SIGKILL;
  if (launch_failure) return launch_failure;
  if (verdict) return verdict;
  if ((killed || slot.has_own_memory()) && slot.saw_oom_kill()) return std::nullopt;
  if (killed && !has_reported) return Ending::decided(Outcome::not_started, "was killed before it could start");
  return own;
}

Ending explain_out_of_memory(const ProcessTree& tree, const std::vector<const ProcessTree*>& neighbours) {
  const Limits limits = tree.slot.memory_limits();
  std::string reason =
      "ran out of memory " + (limits.limit_memory() ? "under " + limits.describe_memory() : "on the host");
  // Files in tmpfs count against the pool until they are deleted, long after the job that wrote them.
  const bool can_tell = limits.memory && neighbours.size() <= kMostNeighboursRead;
  std::uint64_t abandoned = can_tell ? tree.slot.memory()->parent().use().shared : 0;
  for (const ProcessTree* neighbour : neighbours) {
    if (abandoned > 0) abandoned -= std::min(abandoned, neighbour->slot.shared_memory());
  }
  if (abandoned > limits.memory.value_or(0) / 20) {
    reason += text(
        "; no running job holds {} of the pool's memory, which earlier jobs left in /dev/shm, another tmpfs or "
        "shared memory (`ipcs -m`), until that is deleted",
        format_size(abandoned));
  }
  return Ending::decided(Outcome::out_of_memory, reason);
}

saved::ProcessTree ProcessTree::save() const {
  return {.cgroup = slot.save(),
          .leader = leader,
          .kill_grace = kill_grace,
          .longest_linger = longest_linger,
          .program = names.program,
          .folder = names.folder,
          .output_file = names.output_file,
          .terminating = stage == Stage::terminating,
          .killed = stage == Stage::killed,
          .verdict = verdict,
          .interruption = interruption,
          .linger = linger ? std::optional(linger->save()) : std::nullopt,
          .has_reported = has_reported,
          .launch_failure = launch_failure,
          .wait_status = wait_status,
          .timeout = timeout,
          .deadline = deadline->when(),
          .guest = client_child ? std::optional(client_child->save()) : std::nullopt};
}

ProcessTree ProcessTree::restore(const saved::ProcessTree& saved) {
  ProcessTree tree{.slot = isolation::JobCgroup::restore(saved.cgroup),
                   .leader = saved.leader,
                   .kill_grace = saved.kill_grace,
                   .names = {saved.program, saved.folder, saved.output_file},
                   .longest_linger = saved.longest_linger,
                   .verdict = saved.verdict,
                   .interruption = saved.interruption,
                   .has_reported = saved.has_reported,
                   .launch_failure = saved.launch_failure,
                   .wait_status = saved.wait_status,
                   .timeout = saved.timeout};
  if (saved.terminating) tree.stage = Stage::terminating;
  if (saved.killed) tree.stage = Stage::killed;
  return tree;
}

}  // namespace bulkhead::keeper
