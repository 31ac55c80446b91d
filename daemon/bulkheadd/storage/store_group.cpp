#include "bulkheadd/storage/store_group.hpp"

#include <algorithm>

namespace bulkhead::server {
namespace {

// A commit needs room for all that it writes at once, and the next can use the same room again.
constexpr std::size_t kMostWritesOnBallast = 16;

bool is_damage(const Result<>& result) { return !result && result.error().number == store::kDamaged; }

}  // namespace

void StoreGroup::carry_out(std::optional<store::Store>& store, const std::string& state_dir) {
  std::vector<Operation*> writes;
  for (Operation& operation : operations) {
    if (operation.kind != Kind::read) writes.push_back(&operation);
  }
  if (!store && !writes.empty()) {
    auto opened = store::Store::open(state_dir);
    if (opened) store = std::move(*opened);
    if (!opened) health = Failure(opened.error());
  }
  has_store = store.has_value();
  if (!store) {
    for (Operation& operation : operations) operation.result = health.value_or(fail("there is no store"));
    return;
  }

  if (!writes.empty()) write(*store, std::move(writes));
  read(*store);
  if (!health || has_found_damage()) return;
  // Moving the log into the store also frees its space, which may be what a failed commit lacked.
  has_scrubbed = store->has_input_to_scrub() || (scrub && (store->needs_scrubbing() || !*health));
  if (has_scrubbed) static_cast<void>(store->scrub());
  needs_scrubbing = store->needs_scrubbing();
}

void StoreGroup::write(store::Store& store, std::vector<Operation*> writes) {
  Operation pruning{Kind::write, [this](store::Store& pruned) -> Result<> {
                      next_pruning = TRY(pruned.prune(bounds, wall_now()));
                      if (TRY(pruned.pack_queue())) next_pruning = wall_now();
                      return {};
                    }};
  writes.push_back(&pruning);
  health = Result<>();
  commit(store, writes, pruning);
  if (!pruning.result) next_pruning.reset();
  if (obstacle) {
    health = Failure(*obstacle);
  } else if (store.is_full() && *health) {
    health = Failure(store::disk_is_full());
  }
}

// Writes that fail together are tried in halves, until each failure is known to be that write's own.
void StoreGroup::commit(store::Store& store, std::span<Operation* const> writes, const Operation& pruning) {
  // Pruning may be what makes room.
  const auto deserves_ballast = [&](const Operation* one) {
    return one->kind == Kind::insistent_write || one == &pruning;
  };
  const bool on_ballast = writes.size() <= kMostWritesOnBallast && std::ranges::all_of(writes, deserves_ballast);
  const auto apply = [&]() -> Result<> {
    for (const Operation* one : writes) TRY(one->work(store));
    return {};
  };
  const auto space = on_ballast ? store::Store::Space::ballast : store::Store::Space::free;
  const Result<> result = obstacle ? Failure(*obstacle) : store.transact(apply, space);

  if (!result && !obstacle && !is_damage(result) && writes.size() > 1) {
    commit(store, writes.first(writes.size() / 2), pruning);
    commit(store, writes.subspan(writes.size() / 2), pruning);
    return;
  }
  for (Operation* one : writes) one->result = result;
  if (result) return;
  if (result.error().number != 0) health = result;
  if (is_damage(result) || writes.front()->kind == Kind::insistent_write) obstacle = result.error();
}

void StoreGroup::read(store::Store& store) {
  for (Operation& operation : operations) {
    if (operation.kind != Kind::read || !operation.work) continue;
    operation.result = operation.work(store);
    if (is_damage(operation.result)) health = operation.result;
  }
}

bool StoreGroup::has_found_damage() const { return health && is_damage(*health); }

}  // namespace bulkhead::server
