#include "bulkheadd/pools/isolation_view.hpp"

#include <algorithm>

namespace bulkhead::server {
namespace {

constexpr std::size_t kMostNeighboursNamed = 8;

template <class Matches>
std::vector<std::string> name_others(const policy::Pools& pools, std::string_view pool, const Matches& matches) {
  std::vector<std::string> names;
  for (const auto& [name, other] : pools) {
    if (name == pool || !matches(other.spec())) continue;
    if (names.size() == kMostNeighboursNamed) {
      names.emplace_back("further pools");
      break;
    }
    names.emplace_back(name);
  }
  return names;
}

bool overlap(const CpuSet& some, const CpuSet& others) { return !(some & others).empty(); }

bool is_granted_borrowing(const PoolSpec& pool, const IsolationReport& report) {
  if (!pool.limits.borrow) return false;
  const auto grant = std::ranges::find(report.grants, cgroup_of_pool(pool.name), &Grant::cgroup);
  return grant != report.grants.end() &&
         std::ranges::count(grant->provisions, Guarantee::borrow, &Provision::guarantee) > 0;
}

void add_neighbours(api::Pool& view, const IsolationReport& report, const policy::Pools& pools) {
  const PoolSpec& own = pools.find(view.name)->spec();
  const auto borrows = [&](const PoolSpec& borrower, const PoolSpec& lender) {
    return borrower.limits.borrow && !lender.limits.borrow && overlap(borrower.limits.reach(), lender.limits.cpus) &&
           is_granted_borrowing(borrower, report);
  };
  view.borrows_from = name_others(pools, own.name, [&](const PoolSpec& other) { return borrows(own, other); });
  view.lends_to = name_others(pools, own.name, [&](const PoolSpec& other) { return borrows(other, own); });
  view.shares_cpus_with =
      name_others(pools, own.name, [&](const PoolSpec& other) { return overlap(other.limits.cpus, own.limits.cpus); });
}

std::optional<std::string> unless_empty(const std::string& words) {
  return words.empty() ? std::nullopt : std::optional(words);
}

}  // namespace

// What was granted and then taken back is no longer claimed.
void add_isolation(api::Pool& view, const IsolationReport& report, const std::vector<Withdrawal>& withdrawals,
                   const policy::Pools& pools) {
  const std::string cgroup = cgroup_of_pool(view.name);
  const auto found = std::ranges::find(report.grants, cgroup, &Grant::cgroup);
  Grant grant = found == report.grants.end() ? Grant() : *found;
  const auto lost = std::ranges::find(withdrawals, cgroup, &Withdrawal::cgroup);
  const bool intact = lost == withdrawals.end();
  if (!intact) {
    std::erase_if(grant.provisions, [](const Provision& one) { return one.guarantee == Guarantee::cpus; });
    grant.shortfalls.push_back({Guarantee::cpus, "cpus " + view.cpus, lost->cause, lost->cure});
  }
  for (const Provision& provision : grant.provisions) view.enforced.push_back(provision.request);
  for (const Shortfall& shortfall : grant.shortfalls) {
    view.not_enforced.push_back(describe(shortfall));
    view.shortfalls.push_back(
        {shortfall.guarantee, shortfall.request, unless_empty(shortfall.cause), unless_empty(shortfall.cure)});
  }
  add_neighbours(view, report, pools);
  if (!report.reserved || !intact) view.shares_cpus_with.emplace_back("the rest of the host");
}

CpuSet borrowable_cpus(const PoolSpec& pool, const IsolationReport& report, const CpuSet& usable) {
  return is_granted_borrowing(pool, report) ? *pool.limits.borrow & usable : CpuSet();
}

}  // namespace bulkhead::server
