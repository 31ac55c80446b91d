#include "server/pools/isolation_view.hpp"

#include <algorithm>

namespace bulkhead::server {
namespace {

constexpr std::size_t kMostNeighboursNamed = 8;

std::vector<std::string> neighbours_of(std::string_view pool, const std::map<std::string_view, const CpuSet*>& pools,
                                       bool reserved) {
  std::vector<std::string> names;
  for (const auto& [name, other] : pools) {
    if (name == pool || (*other & *pools.at(pool)).empty()) continue;
    if (names.size() == kMostNeighboursNamed) {
      names.emplace_back("further pools");
      break;
    }
    names.emplace_back(name);
  }
  if (!reserved) names.emplace_back("the rest of the host");
  return names;
}

bool may_be_about_cpus(const Claim& claim) {
  return claim.guarantee == Guarantee::cpus || claim.guarantee == Guarantee::unspecified;
}

std::optional<std::string> unless_empty(const std::string& words) {
  return words.empty() ? std::nullopt : std::optional(words);
}

}  // namespace

// What was granted and then taken back is no longer claimed.
void add_isolation(api::Pool& view, const IsolationReport& report, const std::vector<Withdrawal>& withdrawals,
                   const std::map<std::string_view, const CpuSet*>& pools) {
  const std::string cgroup = cgroup_of_pool(view.name);
  const auto found = std::ranges::find(report.grants, cgroup, &Grant::cgroup);
  Grant grant = found == report.grants.end() ? Grant() : *found;
  const auto lost = std::ranges::find(withdrawals, cgroup, &Withdrawal::cgroup);
  const bool intact = lost == withdrawals.end();
  if (!intact) {
    std::erase_if(grant.claims, may_be_about_cpus);
    grant.shortfalls.push_back({Guarantee::cpus, "cpus " + view.cpus, lost->cause, lost->cure});
  }
  for (const Claim& claim : grant.claims) view.enforced.push_back(claim.request);
  for (const Shortfall& shortfall : grant.shortfalls) {
    view.not_enforced.push_back(describe(shortfall));
    view.shortfalls.push_back(
        {shortfall.guarantee, shortfall.request, unless_empty(shortfall.cause), unless_empty(shortfall.cure)});
  }
  view.shares_cpus_with = neighbours_of(view.name, pools, report.reserved && intact);
}

}  // namespace bulkhead::server
