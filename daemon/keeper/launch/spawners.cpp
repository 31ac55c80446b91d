#include "keeper/launch/spawners.hpp"

#include <unistd.h>

namespace bulkhead::isolation {
namespace {

constexpr Duration kLatestNotice = 5ms;
constexpr Duration kSlowestStart = 100ms;  // A child that takes longer may be waiting for a file system, not for a CPU.
constexpr Duration kIdleSpawnerLife = 3s;
constexpr unsigned kMostDeaths = 2;

}  // namespace

Spawners::Spawners(event::Loop& loop, Spawner::Parts parts)
    : loop_(loop), parts_(std::move(parts)), timer_(loop, [this] { tend(); }) {}

Result<Spawner*> Spawners::find_free(const std::string& pool) {
  for (auto [entry, end] = by_pool_.equal_range(pool); entry != end; ++entry) {
    const Member& member = entry->second;
    if (!member.is_retired && !member.spawner->is_busy()) return member.spawner.get();
  }
  auto standing_by = by_pool_.extract("");
  const bool is_usable = standing_by && !standing_by.mapped().spawner->is_busy();
  Member member = is_usable ? std::move(standing_by.mapped()) : Member{TRY(Spawner::start(loop_, parts_))};
  return by_pool_.emplace(pool, std::move(member))->second.spawner.get();
}

Result<> Spawners::fork(const std::string& pool, const Spawner::Fork& fork) {
  timer_.set_no_later_than(clock_now() + kLatestNotice);
  Spawner* spawner = TRY(find_free(pool));
  TRY(spawner->ask(fork));
  if (std::ranges::count(forking_, spawner) == 0) forking_.push_back(spawner);
  return {};
}

std::size_t Spawners::starting_in(const std::string& pool) const {
  const auto [first, end] = by_pool_.equal_range(pool);
  return std::count_if(first, end, [long_ago = clock_now() - kSlowestStart](const auto& entry) {
    return entry.second.spawner->is_busy() && entry.second.spawner->asked() > long_ago;
  });
}

void Spawners::notice_children() {
  for (Spawner* spawner : forking_) spawner->notice_child();
  std::erase_if(forking_, [](const Spawner* spawner) { return !spawner->is_forking(); });
}

void Spawners::tend() {
  notice_children();
  for (Spawner* spawner : forking_) spawner->kill_if_silent();
  const Instant now = clock_now();
  std::erase_if(by_pool_, [now](const auto& entry) {
    const auto& [spawner, is_retired] = entry.second;
    return !entry.first.empty() && !spawner->is_forking() && (is_retired || now >= spawner->asked() + kIdleSpawnerLife);
  });
  for (const auto& [pool, member] : by_pool_) {
    if (pool.empty()) continue;
    const bool is_forking = member.spawner->is_forking();
    timer_.set_no_later_than(is_forking ? now + kLatestNotice : member.spawner->asked() + kIdleSpawnerLife);
  }
  if (by_pool_.contains("")) return;
  // If this fails, so does the next fork, which says why.
  if (auto started = Spawner::start(loop_, parts_)) by_pool_.emplace("", Member{std::move(*started)});
}

void Spawners::retire() {
  notice_children();
  std::erase_if(by_pool_, [](const auto& entry) { return !entry.second.spawner->is_forking(); });
  for (auto& [pool, member] : by_pool_) member.is_retired = true;
}

void Spawners::on_reaped(pid_t pid, const std::string& how_it_ended) {
  const auto entry = std::ranges::find(by_pool_, pid, [](const auto& one) { return one.second.spawner->pid(); });
  if (entry == by_pool_.end()) return;
  const auto dead = by_pool_.extract(entry);
  std::erase(forking_, dead.mapped().spawner.get());
  const std::optional<Spawner::Fork> unmade = dead.mapped().spawner->take_unmade_fork(how_it_ended);
  if (!unmade) return;
  if (unmade->deaths >= kMostDeaths) return unmade->done(fail("bulkhead-spawner {}", how_it_ended));
  // What has killed this one may have killed the idle ones too, so the second try gets a new one.
  notice_children();
  std::erase_if(by_pool_, [&](const auto& other) {
    return (other.first.empty() || other.first == dead.key()) && !other.second.spawner->is_busy();
  });
  if (const auto asked = fork(dead.key(), *unmade); !asked) unmade->done(Failure(asked.error()));
}

std::vector<spawner::Report> Spawners::reports() const {
  std::vector<spawner::Report> all;
  std::array<spawner::Report, 64> some;
  for (ssize_t size = sizeof some; size == sizeof some;) {
    size = ::read(parts_.reports.read_end.get(), some.data(), sizeof some);
    if (size > 0) all.insert(all.end(), some.begin(), some.begin() + size / sizeof(spawner::Report));
  }
  return all;
}

}  // namespace bulkhead::isolation
