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

}  // namespace

// What was granted and then taken back is no longer claimed.
void add_isolation(api::Pool& view, const IsolationReport& report, const std::vector<Withdrawal>& withdrawals,
                   const std::map<std::string_view, const CpuSet*>& pools) {
  const std::string compartment = pool_compartment(view.name);
  if (const auto grant = std::ranges::find(report.grants, compartment, &Grant::compartment);
      grant != report.grants.end()) {
    view.enforced = grant->enforced;
    view.not_enforced = grant->missing;
  }
  const auto lost = std::ranges::find(withdrawals, compartment, &Withdrawal::compartment);
  const bool intact = lost == withdrawals.end();
  if (!intact) {
    std::erase_if(view.enforced, [](const std::string& claim) { return claim.starts_with("cpus "); });
    view.not_enforced.push_back(text("cpus {}: {}", view.cpus, lost->cause));
  }
  view.shares_cpus_with = neighbours_of(view.name, pools, report.reserved && intact);
}

}  // namespace bulkhead::server
