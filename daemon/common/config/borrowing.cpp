#include "common/config/borrowing.hpp"

#include <algorithm>
#include <set>

namespace bulkhead::config {
namespace {

using Lenders = std::set<const PoolDraft*>;

Result<Lenders> all_lenders(const PoolDraft& borrower, const std::vector<PoolDraft>& pools) {
  Lenders lenders;
  for (const PoolDraft& pool : pools) {
    if (!pool.borrowing) lenders.insert(&pool);
  }
  if (!lenders.empty() || pools.size() == 1) return lenders;
  return borrower.borrowing->spot.refuse(
      "every pool borrows, and a pool that borrows cannot lend; remove the key from those that must come first");
}

Failure unknown_lender(const Spot& spot, std::string_view name, const std::vector<PoolDraft>& pools) {
  std::vector<std::string_view> known;
  known.reserve(pools.size());
  for (const PoolDraft& pool : pools) known.emplace_back(pool.name);
  const std::string hint = suggestion(name, known);
  return spot.refuse("there is no pool {}{}", in_quotes(name),
                     hint.empty() ? "; write a list of pools such as [a, b], or else all or none" : hint);
}

Result<Lenders> named_lenders(const PoolDraft& borrower, const std::vector<PoolDraft>& pools) {
  const Spot& spot = borrower.borrowing->spot;
  Lenders lenders;
  for (const std::string& name : borrower.borrowing->lenders) {
    const auto lender = std::ranges::find(pools, name, &PoolSpec::name);
    if (lender == pools.end()) return unknown_lender(spot, name, pools);
    if (&*lender == &borrower) return spot.refuse("a pool cannot borrow from itself");
    if (lender->borrowing) {
      return spot.refuse(
          "pool '{}' borrows too (line {}), so it could not take its CPUs back; let only one of them borrow, or let "
          "both share their CPUs",
          name, lender->borrowing->spot.line);
    }
    lenders.insert(&*lender);
  }
  return lenders;
}

Result<> check_other_keys(const PoolDraft& borrower) {
  const Spot& spot = borrower.borrowing->spot;
  if (borrower.limits.cpu_weight) {
    return spot.refuse("a pool that borrows has the lowest weight, so it cannot have cpu_weight; keep one");
  }
  if (borrower.tier == Tier::critical) {
    return spot.refuse("a critical pool cannot borrow: each CPU that it gave back would hold the sheddable pools");
  }
  return {};
}

Result<> check_neighbours(const PoolDraft& borrower, const Lenders& lenders, const std::vector<PoolDraft>& pools) {
  if (borrower.limits.dedicated) return {};
  for (const PoolDraft& pool : pools) {
    if (pool.limits.dedicated || pool.borrowing || lenders.contains(&pool)) continue;
    return borrower.borrowing->spot.refuse(
        "it would also give way to pool '{0}' on the CPUs that they share; give it cpus or cpu_count, or list '{0}' "
        "here to accept that",
        pool.name);
  }
  return {};
}

}  // namespace

Result<> read_borrow(const Value& value, PoolDraft& pool) {
  if (value.says("none")) return {};
  Borrowing borrowing{.spot = value};
  if (!value.says("all")) {
    for (const Value& item : value.items())
      borrowing.lenders.insert(TRY(read_text(item, "a list of pools, all or none")));
    if (borrowing.lenders.empty()) return {};
  }
  pool.borrowing = std::move(borrowing);
  return {};
}

Result<> place_borrowers(std::vector<PoolDraft>& pools) {
  for (PoolDraft& pool : pools) {
    if (!pool.borrowing) continue;
    TRY(check_other_keys(pool));
    const Lenders lenders =
        TRY(pool.borrowing->lenders.empty() ? all_lenders(pool, pools) : named_lenders(pool, pools));
    if (lenders.empty()) continue;
    TRY(check_neighbours(pool, lenders, pools));
    CpuSet lent;
    for (const PoolDraft* lender : lenders) lent = lent | lender->limits.cpus;
    pool.limits.borrow = lent - pool.limits.cpus;
  }
  return {};
}

}  // namespace bulkhead::config
