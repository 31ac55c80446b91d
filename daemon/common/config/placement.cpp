#include "common/config/placement.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "common/config/borrowing.hpp"

namespace bulkhead::config {
namespace {

// What one pool could get of one core.
struct Offer {
  CpuSet cpus;
  unsigned node = 0;
  unsigned core = 0;        // Its lowest CPU.
  bool undisturbed = true;  // No other pool has a sibling.
  bool begun = false;       // This pool has one.
};

// What one pool could get of one NUMA node.
struct NodeOffer {
  unsigned room = 0;  // On undisturbed cores.
  unsigned highest_core = 0;
  bool home = false;  // The pool has CPUs here already.
};

// The offers out of `open` to a pool that has `own` and wants `count` more, the best first.
std::vector<Offer> rank_offers(const Topology& topology, const CpuSet& open, const CpuSet& own, const CpuSet& taken,
                               unsigned count) {
  const auto among = [](const CpuSet& set) {
    return [&set](unsigned cpu) { return std::ranges::binary_search(set.numbers(), cpu); };
  };
  const CpuSet others = taken - own;
  std::vector<Offer> offers;
  std::map<unsigned, NodeOffer> nodes;
  for (const auto& [siblings, node] : topology.cores) {
    const bool begun = std::ranges::any_of(siblings.numbers(), among(own));
    nodes[node].home |= begun;
    if (std::ranges::none_of(siblings.numbers(), among(open))) continue;
    const Offer offer{siblings & open, node, siblings.numbers().front(),
                      std::ranges::none_of(siblings.numbers(), among(others)), begun};
    nodes[node].room += offer.undisturbed ? offer.cpus.size() : 0;
    nodes[node].highest_core = std::max(nodes[node].highest_core, offer.core);
    offers.push_back(offer);
  }
  // Counting down leaves CPU 0, where the kernel does much of its own work, to the host.
  std::ranges::sort(offers, std::greater(), [&](const Offer& offer) {
    const NodeOffer& node = nodes[offer.node];
    return std::tuple(offer.undisturbed, offer.begun, node.home, node.room >= count, node.highest_core, offer.core);
  });
  return offers;
}

class Placer {
 public:
  Placer(const Topology& topology, std::vector<PoolDraft> pools)
      : topology_(topology), all_(topology.cpus()), pools_(std::move(pools)) {}

  [[nodiscard]] CpuSet untaken() const { return all_ - taken_; }
  [[nodiscard]] CpuSet spare() const { return untaken() - topology_.set_aside; }

  Result<> claim_named() {
    for (const PoolDraft& pool : pools_) {
      TRY(check_named(pool));
      taken_ = taken_ | pool.limits.cpus;
    }
    return {};
  }

  Result<> place_counted(const std::vector<PoolSpec>& before) {
    const std::vector<PoolDraft*> counted = TRY(counted_pools());
    // Every pool gets its old CPUs back before any gets a new one.
    for (PoolDraft* pool : counted) {
      const auto old = std::ranges::find(before, pool->name, &PoolSpec::name);
      if (old != before.end() && old->limits.dedicated) fill(*pool, old->limits.cpus & spare());
    }
    for (PoolDraft* pool : counted) fill(*pool, spare());
    return {};
  }

  Result<std::vector<PoolSpec>> finish() {
    for (PoolDraft& pool : pools_) TRY(share_the_rest(pool));
    TRY(place_borrowers(pools_));
    std::vector<PoolSpec> specs;
    for (PoolDraft& pool : pools_) {
      TRY(complete(pool));
      specs.push_back(static_cast<const PoolSpec&>(pool));
    }
    return specs;
  }

 private:
  [[nodiscard]] std::string about_set_aside() const {
    const CpuSet unused = untaken() & topology_.set_aside;
    if (unused.empty()) return "";
    return text("; isolcpus= or bulkhead's CPU affinity sets CPUs {} aside, so only `cpus` can name them",
                unused.to_string());
  }

  Result<> check_named(const PoolDraft& pool) const {
    const CpuSet& cpus = pool.limits.cpus;
    if (const CpuSet absent = cpus - all_; !absent.empty()) {
      return pool.cpus_spot.refuse("CPU {} is absent, offline or not ours to use; the available CPUs are {}",
                                   absent.to_string(), all_.to_string());
    }
    if ((cpus & taken_).empty()) return {};
    const PoolDraft& other =
        *std::ranges::find_if(pools_, [&](const PoolDraft& each) { return !(each.limits.cpus & cpus).empty(); });
    return pool.cpus_spot.refuse("overlaps with pool '{}' (line {}) on CPU {}; a CPU can belong to one pool only",
                                 other.name, other.cpus_spot.line, (other.limits.cpus & cpus).to_string());
  }

  // The largest first, because they are the hardest to fit on one node.
  Result<std::vector<PoolDraft*>> counted_pools() {
    std::vector<PoolDraft*> counted;
    unsigned left = spare().size();
    for (PoolDraft& pool : pools_) {
      if (!pool.cpu_count) continue;
      if (*pool.cpu_count > left) {
        return pool.cpus_spot.refuse("asks for {}, but only {} of the {} available ({}) can still be given{}",
                                     count_of(*pool.cpu_count, "CPU"), left, all_.size(), all_.to_string(),
                                     about_set_aside());
      }
      left -= *pool.cpu_count;
      counted.push_back(&pool);
    }
    std::ranges::stable_sort(counted, std::greater(), &PoolDraft::cpu_count);
    return counted;
  }

  // Brings the pool as near to its count as `open` allows.
  void fill(PoolDraft& pool, const CpuSet& open) {
    const unsigned wanted = pool.cpu_count.value_or(0) - pool.limits.cpus.size();
    if (wanted == 0) return;
    std::vector<unsigned> chosen;
    for (const Offer& offer : rank_offers(topology_, open, pool.limits.cpus, taken_, wanted)) {
      chosen.insert(chosen.end(), offer.cpus.numbers().rbegin(), offer.cpus.numbers().rend());
    }
    chosen.resize(std::min<std::size_t>(chosen.size(), wanted));
    pool.limits.cpus = pool.limits.cpus | CpuSet(std::move(chosen));
    taken_ = taken_ | pool.limits.cpus;
  }

  Result<> share_the_rest(PoolDraft& pool) const {
    pool.limits.dedicated = !pool.shared();
    if (!pool.limits.dedicated) pool.limits.cpus = spare();
    if (pool.limits.cpus.empty()) {
      return pool.cpus_spot.refuse("no CPU is left to share: other pools take all of {}; give one of them fewer{}",
                                   (all_ - topology_.set_aside).to_string(), about_set_aside());
    }
    return {};
  }

  static Result<> complete(PoolDraft& pool) {
    pool.concurrency = pool.stated_concurrency.value_or(pool.limits.reach().size());
    if (pool.worker && pool.worker->min > pool.concurrency) {
      return pool.worker_min_spot.refuse("{} is more than the pool's concurrency; at most {} is allowed",
                                         pool.worker->min, pool.concurrency);
    }
    return {};
  }

  const Topology& topology_;
  CpuSet all_;
  CpuSet taken_;
  std::vector<PoolDraft> pools_;
};

}  // namespace

Result<Config> place_pools(const TopLevel& top, const Topology& topology, const std::vector<PoolSpec>& before) {
  Placer placer(topology, top.pools);
  TRY(placer.claim_named());
  TRY(placer.place_counted(before));
  if (top.reserve_cpus && placer.untaken().empty()) {
    return top.reserve_spot.refuse("the pools take every CPU ({}); leave at least one for the host",
                                   topology.cpus().to_string());
  }
  std::vector<PoolSpec> pools = TRY(placer.finish());
  return Config{static_cast<const Settings&>(top), std::move(pools), placer.spare()};
}

}  // namespace bulkhead::config
