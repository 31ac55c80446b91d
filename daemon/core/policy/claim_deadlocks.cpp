#include "core/policy/claim_deadlocks.hpp"

#include <deque>

#include "core/policy/claims.hpp"

namespace bulkhead::policy {
namespace {

// Why a job cannot end: it waits, in the end, for `stuck`.
struct Blockage {
  const Job* stuck = nullptr;
  Wait* wait = nullptr;  // On the way there, the nearest to `stuck`.
};

using Blockages = std::map<const Job*, Blockage, ById>;

// The needed jobs that cannot start while `holders` keep what they have.
std::deque<const Job*> stuck_behind(const JobSet& holders, const Pools& pools) {
  std::deque<const Job*> stuck;
  for (const auto& [name, pool] : pools) {
    const std::vector<Job*> claimants = pool.ready().needed_claimants();
    const Amounts left = claimants.empty() ? Amounts() : left_by(holders, pool);
    const Job* judged = nullptr;
    bool is_stuck = false;
    for (const Job* job : claimants) {
      if (judged == nullptr || judged->record.terms->claim != job->record.terms->claim) {
        judged = job;
        is_stuck = shortage_of(*job, left) && check_still_fits(*job);
      }
      if (is_stuck) stuck.push_back(job);
    }
  }
  return stuck;
}

// All the jobs that wait for those, or come after them.
Blockages blocked_by(std::deque<const Job*> frontier) {
  Blockages blockages;
  for (const Job* job : frontier) blockages[job] = {job};
  for (; !frontier.empty(); frontier.pop_front()) {
    const Job& job = *frontier.front();
    const Blockage below = blockages.at(&job);
    const auto reach = [&](const Job* above, Wait* wait) {
      const Blockage blockage{below.stuck, below.wait != nullptr ? below.wait : wait};
      if (above != nullptr && blockages.try_emplace(above, blockage).second) frontier.push_back(above);
    };
    if (job.owner != nullptr && job.owner->needs_its_jobs) reach(job.owner->parent, job.owner);
    for (Wait* wait : job.relations->watchers) reach(wait->parent, wait);
    for (const Job* dependent : job.relations->dependents) {
      if (dependent->is_needed()) reach(dependent, nullptr);
    }
  }
  return blockages;
}

// Each holder is blocked by another. Some merely wait behind the circle that they form, so this follows them from the
// latest wait until one comes up again.
WaitRefused pick_wait(const JobSet& holders, const Blockages& blockages) {
  const Job* holder =
      *std::ranges::max_element(holders, {}, [&](const Job* job) { return blockages.at(job).wait->id; });
  for (std::set<const Job*> seen;;) {
    const auto& [stuck, wait] = blockages.at(holder);
    const Shortage shortage = *shortage_of(*stuck, left_by(holders, *stuck->pool));
    std::vector<const Job*> in_the_way = holders_of(shortage.commodity, *stuck->pool);
    std::erase_if(in_the_way, [&](const Job* job) { return !holders.contains(job); });
    const bool is_on_the_circle = !seen.insert(holder).second || std::ranges::count(in_the_way, holder) > 0;
    if (!is_on_the_circle) {
      holder = in_the_way.front();
      continue;
    }
    ClaimDeadlock deadlock{wait->parent->id(), stuck->id(), shortage, {}};
    for (const Job* job : in_the_way) deadlock.holders.push_back(job->id());
    return {wait->is_a_pipe && stuck->owner != nullptr ? stuck->owner : wait, std::move(deadlock)};
  }
}

}  // namespace

// It assumes that no waiting holder will end, and then strikes out those that can, until that changes nothing.
std::optional<WaitRefused> find_claim_deadlock(const Pools& pools) {
  for (JobSet holders = pools.host_holdings().waiting_claimants; !holders.empty();) {
    const Blockages blockages = blocked_by(stuck_behind(holders, pools));
    const std::size_t freed = std::erase_if(holders, [&](const Job* holder) { return !blockages.contains(holder); });
    if (freed == 0) return pick_wait(holders, blockages);
  }
  return std::nullopt;
}

}  // namespace bulkhead::policy
